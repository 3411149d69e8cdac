// The settings that the inspector offers. Those that are `isYaml` are typed as in the file.

const choices = (usual, ...others) => ({
  type: "choice",
  choices: [["", usual], ...others.map((each) => [each, each])],
  usual,
  half: true,
});
const yaml = (hint) => ({ type: "lines", isYaml: true, hint });

/** Each kind of node, with what it does and its own settings. */
export const KINDS = {
  python: ["Calls a function", { python: { label: "Function", hint: "module:function" } }],
  shell: [
    "Runs bash",
    { shell: { label: "Script", type: "lines", help: "Its last line is its output." } },
  ],
  sql: [
    "Runs a DuckDB query",
    {
      sql: { label: "Query", type: "lines" },
      read: { label: "Views to read", ...yaml("name: path/") },
      write: { label: "Write as Parquet to", hint: "totals/day=${day}/" },
    },
  ],
  http: ["Makes one request", { http: { label: "Request", ...yaml("url: https://example.com/") } }],
  lambda: ["Calls a Lambda function", { lambda: { label: "Function ARN" } }],
  job: ["Runs an Athena, Glue, Batch or Step Functions job", { job: { label: "Job", ...yaml() } }],
  wait_for: ["Waits for an object", { wait_for: { label: "Object", ...yaml("object: path") } }],
  virtual: ["Succeeds at once", {}],
  branch: ["Takes the first arm that matches", { branch: { label: "Arms", ...yaml() } }],
  merge: [
    "Joins branches, or forgives a failure",
    {
      merge: { label: "Parents and their endings", ...yaml("node: [succeeded, skipped]") },
      require: { label: "Require", ...choices("all", "any"), half: false },
    },
  ],
  foreach: ["Runs its nodes for each item", { foreach: { label: "Loop", ...yaml() } }],
  subflow: ["Runs a referenceable workflow", { subflow: { label: "Workflow" } }],
};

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
export function settingsOf(owner) {
  const isNode = "kind" in owner;
  const known = isNode ? { ...KINDS[owner.kind]?.[1], ...OF_ANY_NODE } : OF_A_WORKFLOW;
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
