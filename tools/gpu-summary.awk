# The summary of tools/gpu-check. Each line of input is a step and the number of cases that it was to
# run; its results are in STEP.jsonl. Exits 1 on a failure, on a backend that passed nothing and on a
# step that was cut off.

# The value of a key, wherever it first stands in the line, without its quotes.
function field(line, key,    value) {
  if (!match(line, "\"" key "\":(\"([^\"\\\\]|\\\\.)*\"|[-+.0-9eE]+|\\[[^]]*\\])"))
    return ""
  value = substr(line, RSTART + length(key) + 3, RLENGTH - length(key) - 3)
  gsub(/^"|"$/, "", value)
  gsub(/\\"/, "\"", value)
  return value
}

function note_run(line,    parts, count, i, label) {
  sub(/,"reference":.*/, "", line)
  count = split(line, parts, /\{"label":/)
  for (i = 2; i <= count; i++) {
    label = field("\"label\":" parts[i], "label")
    if (!(label in described)) {
      described[label] = field(parts[i], "version") "; " field(parts[i], "hardware")
      labels[++label_count] = label
    }
  }
}

# Failures are grouped by op, and each group shows its first.
function note_failure(line, backend, verdict, text,    group) {
  group = backend " " substr(text, 1, index(text " ", " ") - 1) " " verdict
  if (!failures[group]++) {
    groups[++group_count] = group
    example[group] = field(line, "reason") "\n    " field(line, "repeat")
  }
}

function note_result(step, line,    backend, verdict, text, time) {
  backend = field(line, "backend")
  verdict = field(line, "verdict")
  text = field(line, "case")
  cases[step] += !seen[step, runs, text]++
  if (verdict == "pass" || verdict == "unsupported")
    tally[step, backend, verdict]++
  else {
    tally[step, backend, "failed"]++
    note_failure(line, backend, verdict, text)
  }
  note_for_targets(step, backend, text, line)
  time = field(line, "median") * field(line, "count")
  if (time && (!best[step, backend, text] || time < best[step, backend, text])) {
    total[step, backend] += time - best[step, backend, text]
    timed[step, backend] += !best[step, backend, text]
    best[step, backend, text] = time
  }
}

function print_step(step, wanted,    i, b) {
  printf "\n%s: %d of %d cases%s\n", step, cases[step], wanted, cases[step] < wanted ? ", CUT OFF (see log.txt)" : ""
  for (i = 1; i <= label_count; i++) {
    b = labels[i]
    printf "  %-12s %5d pass %5d failed %5d unsupported", b, tally[step, b, "pass"], tally[step, b, "failed"], tally[step, b, "unsupported"]
    printf(timed[step, b] ? "   %.3f ms for %d cases\n" : "\n", total[step, b] / 1e6, timed[step, b])
  }
}

{
  steps[NR] = $1
  wanted[NR] = $2
  while ((getline line <($1 ".jsonl")) > 0)
    if (line ~ /^\{"type":"run"/ && ++runs)
      note_run(line)
    else if (line ~ /^\{"type":"result".*\}$/)
      note_result($1, line)
  cut_off += cases[$1] < $2
}

END {
  for (i = 1; i <= label_count; i++)
    print labels[i] ": " described[labels[i]]
  for (i = 1; i <= NR; i++)
    print_step(steps[i], wanted[i])
  print_targets()
  while ((getline line <"log.txt") > 0)
    if (line ~ /^========= (Invalid|Error|Program hit|.*SUMMARY: [1-9])/ && !complaints++)
      printf "\ncompute-sanitizer has complaints, in log.txt. The first:\n    %s\n", line
  if (!("sanitizer" in cases))
    print "\ncompute-sanitizer was not run"
  for (i = 1; i <= group_count; i++)
    printf "\n%s, %d times. The first:\n    %s\n", groups[i], failures[groups[i]], example[groups[i]]
  for (i = 1; i <= label_count; i++)
    idle += !tally["check", labels[i], "pass"]
  failed = group_count || idle || complaints
  printf "\n%s\n", failed ? "NOT CLEAN" : cut_off ? "no failure, but not all was run" : "clean"
  exit failed || cut_off
}
