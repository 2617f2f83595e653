# Completion for fish. ringfort itself says what may come next, from its tables of options.
function __ringfort_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l lead ''
    if string match -q -- '--*=*' "$typed"
        set -l halves (string split -m 1 = -- $typed)
        set -a words $halves[1]
        set lead $halves[1]=
        set typed $halves[2]
    end
    set -l lines (ringfort complete $words[2..] "$typed" 2>/dev/null)
    switch "$lines[1]"
        case words
            string join \n -- $lead$lines[2..]
        case files
            string join \n -- $lead(__fish_complete_path "$typed")
        case 'command *'
            set -l first (math (string split ' ' $lines[1])[2] + 1)
            complete -C (string join ' ' -- (string escape -- $words[$first..]) "$typed")
    end
end
complete -c ringfort -f -a '(__ringfort_complete)'
