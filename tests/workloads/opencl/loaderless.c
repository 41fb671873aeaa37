/* Loads a layer as the ICD loader does, and makes a queue through it, with no runtime beneath. */
#define CL_TARGET_OPENCL_VERSION 300

#include <CL/cl_layer.h>
#include <dlfcn.h>
#include <stdio.h>

static cl_command_queue create(cl_context context, cl_device_id device,
			       cl_command_queue_properties flags, cl_int *status)
{
	(void)context, (void)device;
	printf("flags %lu\n", flags);
	*status = CL_OUT_OF_RESOURCES;
	return NULL;
}

int main(int argc, char **argv)
{
	void *layer = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
	const cl_icd_dispatch runtime = { .clCreateCommandQueue = create }, *dispatch;
	char name[32];
	cl_uint count;
	cl_int status;

	if (!layer ||
	    ((pfn_clGetLayerInfo)dlsym(layer, "clGetLayerInfo"))(CL_LAYER_NAME, sizeof(name), name,
								 NULL) ||
	    ((pfn_clInitLayer)dlsym(layer, "clInitLayer"))(sizeof(runtime) / sizeof(void *),
							   &runtime, &count, &dispatch))
		return 1;
	puts(name);
	return dispatch->clCreateCommandQueue(NULL, NULL, 0, &status) != NULL;
}
