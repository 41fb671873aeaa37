# shellcheck shell=bash
# Completion for stackfuse. Its subcommands and options are filled in from `stackfuse --help`.

# Offers what starts with $1. $2 is a kind of value, and for some kinds the choices follow.
_stackfuse_offer() {
	local typed=$1 kind=${2%% *} choices=${2#* } before='' pids

	if [[ ($kind == list || $kind == pids) && $typed == *,* ]]; then
		before=${typed%,*},
		typed=${typed##*,}
	fi
	case $kind in
	pids)
		pids=(/proc/[0-9]*)
		mapfile -t COMPREPLY < <(compgen -P "$before" -W "${pids[*]#/proc/}" -- "$typed")
		;;
	words | list) mapfile -t COMPREPLY < <(compgen -P "$before" -W "$choices" -- "$typed") ;;
	users) mapfile -t COMPREPLY < <(compgen -u -- "$typed") ;;
	# The shell knows best how to quote a file's name.
	files) compopt -o default ;;
	folders) compopt -o dirnames ;;
	command)
		compopt -o default
		[[ $typed == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- "$typed")
		;;
	esac
}

_stackfuse() {
	local typed=$2 subcommands='@SUBCOMMANDS@' operands=nothing word takes='' ended='' i
	local -A options=()

	COMPREPLY=()
	if ((COMP_CWORD == 1)); then
		[[ $typed != -* ]] || subcommands='--help --version'
		_stackfuse_offer "$typed" "words $subcommands"
		return
	fi
	case ${COMP_WORDS[1]} in
	help) operands="words $subcommands" ;;
	# @CASES@
	esac
	for ((i = 2; i < COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		# The shell breaks --format=svg and --label KEY=VALUE at these.
		if [[ $word == [=:] ]]; then
			takes=${takes:-nothing}
		elif [[ $takes ]]; then
			takes=''
		elif [[ ! $ended && $word == -- ]]; then
			ended=1
		elif [[ ! $ended && $word == -* ]]; then
			takes=${options[$word]-}
		elif [[ $operands == command ]]; then
			operands=files ended=1
		fi
	done
	if [[ ! $takes && ! $ended && ($typed == -* || $operands == nothing) ]]; then
		takes="words ${!options[*]}"
	fi
	_stackfuse_offer "$typed" "${takes:-$operands}"
}

complete -F _stackfuse stackfuse
