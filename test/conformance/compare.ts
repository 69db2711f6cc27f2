import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { DIFFERENCES } from "./differences.ts";
import { everyStep, type Given, type Observation, type Scenario, type StepObservation } from "./scenario.ts";

/** The deliberate difference that was written for this very scenario, if there is one. */
export function differenceFor(scenario: Scenario) {
  const fingerprint = fingerprintOf(scenario);
  return DIFFERENCES.find((each) => each.fingerprint === fingerprint);
}

/** Stands for what a scenario does and what Spring Batch made of it, whatever it is called. */
export function fingerprintOf({ given, spring6 }: Scenario) {
  const inKeyOrder = (_key: string, value: unknown) =>
    value?.constructor === Object ? Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)) : value;
  const content = [given.job, given.launches, spring6.map((each) => outcomeOf(each, given))];
  return createHash("sha256").update(JSON.stringify(content, inKeyOrder)).digest("hex").slice(0, 12);
}

/** What Batchwright must do: what Spring Batch did, but for a deliberate difference. */
export function expectationOf(scenario: Scenario): Observation[] {
  const ours = differenceFor(scenario)?.ours ?? {};
  return scenario.spring6.map((spring, index) => {
    const change = ours[index + 1];
    if (change?.launchError) return { instancesInRepository: spring.instancesInRepository, ...change };
    return change ? { ...spring, ...(change.status && { launchError: undefined }), ...change } : spring;
  });
}

/** One line for each thing that is not as expected. */
export function mismatches(scenario: Scenario, observed: readonly Observation[]) {
  const expected = expectationOf(scenario);
  if (expected.length !== observed.length) return [`${observed.length} launches, and ${expected.length} observations`];
  return expected.flatMap((expectation, index) => {
    const [want, got] = [outcomeOf(expectation, scenario.given), outcomeOf(observed[index] ?? {}, scenario.given)];
    const show = (value: unknown) => JSON.stringify(value) ?? "nothing";
    return Object.keys({ ...want, ...got })
      .filter((key) => !isDeepStrictEqual(want[key], got[key]))
      .map((key) => `launch ${index + 1}, ${key}: expected ${show(want[key])}, got ${show(got[key])}`);
  });
}

/** The part of an observation in which Batchwright must equal Spring Batch. */
function outcomeOf(observation: Observation, given: Given): Record<string, unknown> {
  const { launchError, status, exitCode, stepsRun = [], steps = [], committed = [] } = observation;
  if (launchError !== undefined) return { launchError };
  const ordered = inOrder(steps, ({ name }) => name, given);
  return {
    status,
    exitCode,
    stepsRun: inOrder(stepsRun, (name) => name, given),
    committed: committed.toSorted((a, b) => a - b),
    ...Object.fromEntries(ordered.map((step, index) => [`step ${index + 1}`, stepOutcome(step)])),
  };
}

function stepOutcome({
  name,
  status,
  exitCode,
  read,
  write,
  filter,
  readSkip,
  processSkip,
  writeSkip,
}: StepObservation) {
  return {
    name,
    // Spring Batch relabels a failed step that its flow went on from, so that a restart passes over it.
    status: status === "ABANDONED" ? "FAILED" : status,
    exitCode,
    ...(status === "COMPLETED" && { read }),
    write,
    filter,
    skips: { read: readSkip, process: processSkip, write: writeSkip },
  };
}

/** The branches of a split start in no fixed order, so the steps that it ran are listed branch by branch. */
function inOrder<T>(steps: readonly T[], nameOf: (step: T) => string, given: Given) {
  if (given.sortStepsByName) return steps.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b), "en"));
  let ordered = [...steps];
  for (const split of everyStep(given.job.steps).filter((step) => step.type === "split")) {
    const branches = split.branches.map((branch) => everyStep(branch).map(({ name }) => name));
    const branchOf = (step: T) => branches.findIndex((names) => names.includes(nameOf(step)));
    const inside = ordered.filter((step) => branchOf(step) >= 0).sort((a, b) => branchOf(a) - branchOf(b));
    ordered = ordered.map((step) => (branchOf(step) >= 0 ? (inside.shift() ?? step) : step));
  }
  return ordered;
}
