# See docs/deploying.md. Put your own registry's name in the two images.
apiVersion: v1
kind: Namespace
metadata:
  name: stackfuse
  labels:
    pod-security.kubernetes.io/enforce: privileged # for hostPID and hostPath
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stackfuse
  namespace: stackfuse
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stackfuse
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stackfuse
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 0
        seccompProfile:
          type: RuntimeDefault
        seLinuxOptions:
          type: spc_t
      initContainers:
        # Running jobs have the old files mapped, so each is replaced and never overwritten.
        - name: shims
          image: registry.example/stackfuse:0.1.0
          command:
            - sh
            - -ec
            - |
              for shim in /usr/local/lib/stackfuse/*.so; do
                install -m 644 "$shim" /opt/stackfuse/.new
                mv /opt/stackfuse/.new "/opt/stackfuse/${shim##*/}"
              done
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: shims
              mountPath: /opt/stackfuse
      containers:
        - name: agent
          image: registry.example/stackfuse:0.1.0
          args:
            - agent
            - --host-root=/proc/1/root
            - --label=host=$(NODE) # or it would be the pod's name
            - --listen=:9464
          env:
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9464
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 1Gi
          securityContext:
            readOnlyRootFilesystem: true
            # The default profile hides the files of processes outside it. Needs Kubernetes 1.30.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              # With no GPU work to record, and kernel.perf_event_paranoid below 3,
              # BPF, PERFMON and CHECKPOINT_RESTORE can replace SYS_ADMIN.
              add: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, SETUID, SETGID, KILL]
          volumeMounts:
            - name: history
              mountPath: /var/lib/stackfuse
      volumes:
        - name: history
          hostPath:
            path: /var/lib/stackfuse
            type: DirectoryOrCreate
        - name: shims
          hostPath:
            path: /opt/stackfuse
            type: DirectoryOrCreate
