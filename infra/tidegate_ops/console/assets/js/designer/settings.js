// The settings that the inspector offers. Those that are `isYaml` are typed as in the file.

const choices = (usual, ...others) => ({
  type: "choice",
  choices: [["", usual], ...others.map((each) => [each, each])],
  usual,
  half: true,
});
const yaml = (hint) => ({ type: "lines", isYaml: true, hint });

/** The settings of one of the kinds that the server lists. */
function ofKind(kind) {
  const entries = Object.entries(kind?.settings ?? {}).map(([key, { choices: all, ...input }]) => {
    const more = { yaml: yaml(input.hint), choice: { ...choices(...all), half: false } };
    return [key, { ...input, ...more[input.type] }];
  });
  return Object.fromEntries(entries);
}

const OF_ANY_NODE = {
  params: { label: "Parameters", ...yaml("name: value") },
  timeout: { label: "Timeout", hint: "14m", half: true },
  delay: { label: "Delay", hint: "0s", half: true },
  retry: { label: "Retry", ...yaml("times: 3"), half: true },
  rerun: { label: "May be rerun", ...choices("always", "on_failure", "never") },
  after: { label: "After, with outside dependencies", ...yaml("- {workflow: load}") },
};

const OF_A_WORKFLOW = {
  schedule: { label: "Schedule", hint: "0 2 * * *", half: true },
  timezone: { label: "Time zone", hint: "the project's", half: true },
  params: { label: "Parameters", ...yaml("day: ${yyyy-mm-dd}") },
  after: { label: "After", ...yaml("- {sink: lake}") },
  start: { label: "Start", half: true },
  end: { label: "End", half: true },
  catchup: { label: "Catch up", ...choices("all", "latest", "none") },
  on_late: { label: "On late data", ...choices("mark", "rerun") },
  max_active: { label: "Runs at once", hint: "16", isYaml: true, half: true },
  deadline: { label: "Deadline", hint: "none", half: true },
  referenceable: { label: "Referenceable", ...choices("false", "true"), isYaml: true },
};

/** [key, setting] for a node or a workflow. Any other key that it has is offered as YAML. */
export function settingsOf(owner, kinds) {
  const isNode = "kind" in owner;
  const known = isNode ? { ...ofKind(kinds[owner.kind]), ...OF_ANY_NODE } : OF_A_WORKFLOW;
  const others = Object.keys(owner.settings).filter((key) => !(key in known) && key !== owner.kind);
  const listed = [
    ...Object.entries(known),
    ...others.map((key) => [key, { label: key, ...yaml() }]),
  ];
  return listed.map(([key, setting]) => {
    // Text is expected, but the file has more, such as {file: NAME}.
    const isStructured = !setting.isYaml && owner.settings[key]?.text === null;
    return [key, isStructured ? { label: setting.label, ...yaml() } : setting];
  });
}
