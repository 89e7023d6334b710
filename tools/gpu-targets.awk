# The part of gpu-summary.awk that holds cuda_native to its targets, from each case's best times.

function note_for_targets(step, backend, text, line,    time) {
  time = field(line, "median") + 0
  if (!time || (step == "wavenet" && field(line, "declares") ~ /tf32|nondeterministic/))
    return
  if (!((step, text) in weight))
    case_at[step, ++case_count[step]] = text
  weight[step, text] = field(line, "count")
  traffic[text] = field(line, "bytes")
  if (!fastest[step, backend, text] || time < fastest[step, backend, text])
    fastest[step, backend, text] = time
  if (text ~ /^copy/ && traffic[text] / time > copy_rate)
    copy_rate = traffic[text] / time
}

function print_target(work, count, measured, target) {
  if (count)
    printf "  %-60s %5d %8.2f %6.2f  %s\n", work, count, measured, target, (measured >= target ? "met" : "MISSED")
  else
    printf "  %-60s not measured\n", work
}

# cuDNN's time over cuda_native's, on the cases that match and that both ran.
function print_race(work, step, pattern, mean, target,    i, text, theirs, ours, n, logs, all_theirs, all_ours, worst) {
  for (i = 1; i <= case_count[step]; i++) {
    text = case_at[step, i]
    theirs = fastest[step, "cudnn", text]
    ours = fastest[step, "cuda_native", text]
    if (text !~ pattern || !theirs || !ours)
      continue
    worst = !n++ || theirs / ours < worst ? theirs / ours : worst
    logs += log(theirs / ours)
    all_theirs += theirs * weight[step, text]
    all_ours += ours * weight[step, text]
  }
  print_target(work, n, !n ? 0 : mean == "total" ? all_theirs / all_ours : mean == "worst" ? worst : exp(logs / n), target)
}

# The results count each tensor once. `passes` is for batch norm, which must read its inputs again,
# since it needs all of a channel before it can write any.
function print_bandwidth(op, passes,    i, text, time, share, n, worst) {
  for (i = 1; i <= case_count["streams"]; i++) {
    text = case_at["streams", i]
    time = fastest["streams", "cuda_native", text]
    if (index(text, op) != 1 || !time || !copy_rate)
      continue
    share = passes * traffic[text] / time / copy_rate
    worst = !n++ || share < worst ? share : worst
  }
  print_target(op ": share of the copy's bandwidth, at worst", n, worst, 0.8)
}

function print_targets() {
  printf "\n%-62s %5s %8s %6s\n", "cuda_native's speed", "cases", "measured", "target"
  print_race("wavenet, strict f32, deterministic: times cuDNN's, in all", "wavenet", "", "total", 1)
  print_bandwidth("batchnorm.fwd", 3 / 2)
  print_bandwidth("batchnorm.bwd", 5 / 3)
  print_bandwidth("softmax", 1)
  print_bandwidth("layernorm", 1)
  print_bandwidth("act", 1)
  print_bandwidth("binary", 1)
  print_race("ctc: times cuDNN's, at worst", "streams", "^ctc", "worst", 1)
  print_race("resnet50, f16, channels last: times cuDNN's, geometric mean", "resnet50", "", "geometric", 0.5)
}
