import {
  decider,
  end,
  flow,
  goTo,
  iterableReader,
  job,
  JobDefinitionError,
  jobStep,
  lateBound,
  split,
  step,
  stop,
  tasklet,
  type Steps,
} from "batchwright";
import { tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { failureOf, numbers, testBatch } from "../support/batch.ts";

const does = (name: string, options = {}) => tasklet(name, () => {}, options);
const reads = (options = {}) => step("load", options).read(numbers(1));
const loads = (options = {}) => reads(options).write(() => {});

/** A job file may be JavaScript, in which anything can stand anywhere. */
const untyped = (value: unknown) => value as never;
const from = (reader: unknown) =>
  step("load", { retry: { attempts: 2, backoff: "1ms" } })
    .read(untyped(reader))
    .write(() => {});

const MISTAKES: [what: string, steps: () => Steps, message: string][] = [
  ["no steps", () => [], "has no steps"],
  ["a name used twice", () => [does("a"), does("a")], 'second step named "a"'],
  ["a name used again in a branch", () => [does("a", { on: { X: [does("a")] } })], 'second step named "a"'],
  ["a name used in two branches of a split", () => [split("s", [[does("a")], [does("a")]])], 'second step named "a"'],
  ["an unknown target", () => [does("a"), goTo("b")], 'no step "b" to go to. Its steps are: a.'],
  ["an unknown place to restart at", () => [does("a"), stop({ restartAt: "b" })], 'no step "b"'],
  ["a target outside its flow", () => [does("a"), flow("f", [does("b"), goTo("a")])], 'Flow "f" has no step "a"'],
  [
    "an unknown target in a nested job",
    () => [jobStep("n", job("i", { steps: [does("a"), goTo("b")] }))],
    'Job "i" has no step "b"',
  ],
  ["a nested job that is none", () => [jobStep("n", untyped(does("a")))], "not a job"],
  ["a chunk step without a writer", () => [untyped(reads())], "ends with .write"],
  [
    "an array for a reader",
    () => [
      step("s")
        .read(untyped([1]))
        .write(() => {}),
    ],
    "iterableReader",
  ],
  ["a branch that is no list", () => [does("a", { on: { X: does("b") } })], "must be arrays"],
  ["a split that is no list of lists", () => [split("s", untyped([does("a")]))], "must be arrays"],
  ["a split of nothing", () => [split("s", untyped(undefined))], "must be arrays"],
  ["a transition that is not called", () => [does("a"), untyped(end)], "not a step"],
  ["a decider without branches", () => [decider("d", () => "A", untyped(undefined))], "decider(name, decide, { on })"],
  ["a decider without a function", () => [decider("d", untyped("A"), { on: {} })], "decider(name, decide, { on })"],
  ["a misspelt option", () => [loads({ chunksize: 1 })], 'no option "chunksize"'],
  ["a chunk size of zero", () => [loads({ chunkSize: 0 })], "chunkSize must be a whole number"],
  ["a timeout without its unit", () => [does("a", { timeout: 30 })], 'such as "30s"'],
  ["a skip without a limit", () => [loads({ skip: {} })], "skip.limit"],
  ["an error's name in place of its class", () => [loads({ skip: { limit: 1, on: ["TypeError"] } })], "error classes"],
  ["a number for a retry policy", () => [does("a", { retry: 3 })], "attempts"],
  ["a code in place of an error class", () => [does("a", { retry: { attempts: 2, on: "EPIPE" } })], "error classes"],
  ["a misspelt backoff", () => [does("a", { retry: { attempts: 2, backoff: { delay: "1s" } } })], 'no option "delay"'],
  ["a listener that is not in a list", () => [does("a", { listeners: { afterStep() {} } })], "listeners must be"],
  ["a misspelt hook", () => [does("a", { listeners: [{ onSkipInRead() {} }] })], "none of the hooks"],
  ["an atomic step that commits after a time", () => [loads({ atomic: true, commitAfter: "1s" })], "is atomic"],
  ["an empty exit code", () => [does("a"), end("")], "An exit code must be"],
  ["a generator for a tasklet", () => [tasklet("a", function* () {})], "returns repeat()"],
  ["an async predicate", () => [loads({ skip: { limit: 1, on: async () => false } })], "must not be async"],
  ["items in place of their function", () => [from(iterableReader(untyped([1])))], "takes a function"],
  ["steps that throw", () => JSON.parse("{"), "could not be built"],
];

test.for(MISTAKES)("%s is refused before anything is stored", async ([, steps, message]) => {
  const { launcher, explorer } = await testBatch("sqlite");

  const launch = launcher.run(job("j", { steps }));

  await expect(launch).rejects.toThrow(JobDefinitionError);
  await expect(launch).rejects.toThrow(message);
  expect((await explorer.instances()).items).toEqual([]);
});

function* flaky() {
  yield 1;
  throw new Error("The source is away.");
}

const once = flaky();

const LATE_MISTAKES: [what: string, step: Steps[number], message: string][] = [
  ["a write function that returns a writer", reads().write(() => tableWriter("items")), "lateBound"],
  ["a generator for a write function", reads().write(async function* () {}), "must not be a generator"],
  [
    "a promise for a group's key",
    reads()
      .groupBy(async (n) => n)
      .write(() => {}),
    "not a promise",
  ],
  ["a source that is no iterable", from(iterableReader(untyped(() => ({ rows: [] })))), "must return an array"],
  ["a generator that is read a second time", from(iterableReader(() => once)), "used up"],
  ["a late binding to nothing", from(lateBound(untyped(() => {}))), "must return a reader or a writer"],
  ["a plain object that is thrown", reads().write(() => Promise.reject({ status: 503 })), "{ status: 503 }"],
];

test.for(LATE_MISTAKES)("%s fails its step with a message that names it", async ([, mistaken, message]) => {
  const { launcher } = await testBatch("sqlite");

  const failure = await failureOf(launcher.run(job("j", { steps: [mistaken] })));

  expect(failure.message).toContain(message);
  expect(failure.execution.steps).toMatchObject([{ written: 0 }]);
});
