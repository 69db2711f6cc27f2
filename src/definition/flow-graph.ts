import type { DrawnEdge, DrawnNode, FlowDrawing } from "../domain/flow-drawing.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { JobDefinitionError, messageOf } from "../errors/errors.ts";
import { outputsOf } from "../item/item-writer.ts";
import { checkWritable } from "../stores/store-of.ts";
import { checkExitCode } from "../values/option-checks.ts";
import { checkJob, checkStep } from "./checks/job-checks.ts";
import { checkUndoable } from "./checks/undo-checks.ts";
import { namesFailed } from "./exit-patterns.ts";
import type { Transition } from "./flow.ts";
import type { Job } from "./job.ts";
import type { Step, Steps } from "./step.ts";

/** A list of steps with its branches resolved: each node says where the flow goes next. */
export interface FlowGraph {
  readonly start: FlowNode;
  /** The steps of this flow and its branches, by name. Those of inner flows are in their own graphs. */
  readonly steps: ReadonlyMap<string, StepNode>;
}

export interface StepNode {
  readonly type: "step";
  readonly step: Step;
  /** Where to go if no branch is taken. */
  readonly next: FlowNode;
  /** The first node of each branch, by pattern. */
  readonly branches: ReadonlyMap<string, FlowNode>;
  /** The flows inside a flow step or a split. */
  readonly inner: readonly FlowGraph[];
}

export type FlowNode =
  | StepNode
  | { readonly type: "goTo"; readonly target: string }
  /** `explicit` is false where the list simply runs out. */
  | { readonly type: "end"; readonly code: string | undefined; readonly explicit: boolean }
  /** A restart runs the step named `again` again. */
  | { readonly type: "fail"; readonly code: string | undefined; readonly again: string | undefined }
  | { readonly type: "stop"; readonly name: string; readonly next: FlowNode };

/** Builds a job's steps from its parameters, and refuses a definition that could not run. */
export function planJob(job: Job, params: JobParameters): FlowGraph {
  checkJob(job);
  const steps = typeof job.steps === "function" ? buildSteps(job, job.steps, params) : job.steps;
  const graph = compileFlow(steps, `Job "${job.name}"`, new Set());
  for (const step of allSteps(graph)) {
    checkUndoable(job, step);
    for (const path of step.type === "chunk" ? outputsOf(step.writer) : []) checkOutput(path, job);
  }
  return graph;
}

function checkOutput(path: string, job: Job): void {
  try {
    checkWritable(path, job);
  } catch (cause) {
    throw new JobDefinitionError(messageOf(cause));
  }
}

/** Every step of a graph, those of inner flows too. */
export function allSteps(graph: FlowGraph): Step[] {
  return [...graph.steps.values()].flatMap(({ step, inner }) => [step, ...inner.flatMap(allSteps)]);
}

function buildSteps(job: Job, build: (params: JobParameters) => Steps, params: JobParameters): Steps {
  try {
    return build(params);
  } catch (cause) {
    throw new JobDefinitionError(`The steps of job "${job.name}" could not be built: ${messageOf(cause)}`, { cause });
  }
}

/** For a list of steps that is a branch: where it was entered, and where it leads. */
interface BranchContext {
  /** The step that branched, and the node after it. */
  readonly from?: string;
  readonly rejoin: FlowNode;
  /** The failed step that this list, or one around it, is cleaning up after. */
  readonly failed?: string | undefined;
}

/** `owner` names the flow in errors. `names` are those used anywhere in the job, to which it adds its own. */
function compileFlow(flow: Steps, owner: string, names: Set<string>): FlowGraph {
  const steps = new Map<string, StepNode>();
  const targets: string[] = [];
  const end: FlowNode = { type: "end", code: undefined, explicit: false };
  const start = compileList(flow, end, { rejoin: end });
  if (steps.size === 0) throw new JobDefinitionError(`${owner} has no steps.`);
  const unknown = targets.find((target) => !steps.has(target));
  if (unknown !== undefined) {
    const known = [...steps.keys()].sort().join(", ");
    throw new JobDefinitionError(`${owner} has no step "${unknown}" to go to. Its steps are: ${known}.`);
  }
  return { start, steps };

  function compileList(list: Steps, last: FlowNode, context: BranchContext): FlowNode {
    checkList(list);
    return list.reduceRight((next, element, index) => {
      if (!isTransition(element)) return compileStep(element, next, context);
      const before = list.slice(0, index).findLast((each): each is Step => !isTransition(each))?.name;
      return compileTransition(element, next, context, before);
    }, last);
  }

  function compileStep(step: Step, next: FlowNode, context: BranchContext): StepNode {
    checkStep(step, owner);
    const { name } = step;
    if (names.has(name)) {
      throw new JobDefinitionError(`${owner} has a second step named "${name}". Each needs a name of its own.`);
    }
    names.add(name);

    const branches = Object.entries(step.options.on ?? {}).map(([pattern, branch]): [string, FlowNode] => {
      const isFailure = namesFailed(pattern);
      const failed = context.failed ?? (isFailure ? name : undefined);
      const last: FlowNode = isFailure ? { type: "fail", code: undefined, again: failed } : next;
      return [pattern, compileList(branch, last, { from: name, rejoin: next, failed })];
    });
    const lists = step.type === "flow" ? [step.steps] : step.type === "split" ? step.branches : [];
    checkList(lists);
    // Steps that depend on a nested job's parameters can be checked only when those are known.
    if (step.type === "job" && typeof step.job.steps !== "function") planJob(step.job, {});
    const inner = lists.map((list) => compileFlow(list, `Flow "${name}"`, names));

    const node: StepNode = { type: "step", step, next, branches: new Map(branches), inner };
    steps.set(name, node);
    return node;
  }

  function compileTransition(
    transition: Transition,
    next: FlowNode,
    context: BranchContext,
    before: string | undefined,
  ): FlowNode {
    if ("code" in transition && transition.code !== undefined) checkExitCode(transition.code);
    switch (transition.type) {
      case "end":
        return { type: "end", code: transition.code, explicit: true };
      case "fail":
        return { type: "fail", code: transition.code, again: context.failed ?? context.from ?? before };
      case "goTo":
        return goTo(transition.target);
      case "proceed":
        return context.rejoin;
      case "stop": {
        // A step that failed has not done its work, so a restart cannot simply go on after it.
        const target = transition.restartAt ?? context.failed;
        const name = `stop after ${before ?? context.from ?? "the start"}`;
        return { type: "stop", name, next: target === undefined ? next : goTo(target) };
      }
    }
  }

  function checkList(list: unknown): void {
    if (!Array.isArray(list)) throw new JobDefinitionError(`${owner}: steps and branches must be arrays.`);
  }

  function goTo(target: string): FlowNode {
    targets.push(target);
    return { type: "goTo", target };
  }
}

const TRANSITIONS: ReadonlySet<unknown> = new Set(["end", "fail", "stop", "goTo", "proceed"]);

function isTransition(element: Step | Transition | undefined): element is Transition {
  return TRANSITIONS.has(element?.type);
}

/** The nodes that a flow can reach, and the edges between them. Flows of the same shape give the same drawing. */
export function drawFlow(flow: FlowGraph, ids = new Map<FlowNode, string>()): FlowDrawing {
  const nodes: DrawnNode[] = [{ id: "0", kind: "start", name: "", parent: null }];
  const edges: DrawnEdge[] = [];
  type PendingEdge = Omit<DrawnEdge, "to"> & {
    readonly to: FlowNode;
    readonly graph: FlowGraph;
    readonly parent: string | null;
  };
  // The loop adds to this list as it goes, where recursion would overflow the stack on a long flow.
  const pending: PendingEdge[] = [{ from: "0", on: null, to: flow.start, graph: flow, parent: null }];

  for (const { from, on, to, graph, parent } of pending) {
    const node = to.type === "goTo" ? graph.steps.get(to.target) : to;
    if (node === undefined) continue;
    // The implicit end of an inner flow is not drawn: the edge that leaves the enclosing step stands for it.
    if (node.type === "end" && !node.explicit && parent !== null && on === null) continue;
    const id = ids.get(node) ?? String(nodes.length);
    edges.push({ from, to: id, on });
    if (ids.has(node)) continue;
    ids.set(node, id);

    const name = node.type === "step" ? node.step.name : node.type === "stop" ? "" : (node.code ?? "");
    nodes.push({ id, kind: node.type === "step" ? node.step.type : node.type, name, parent });
    if ("next" in node) pending.push({ from: id, on: null, to: node.next, graph, parent });
    if (node.type !== "step") continue;
    for (const [pattern, first] of node.branches) pending.push({ from: id, on: pattern, to: first, graph, parent });
    for (const inner of node.inner) pending.push({ from: id, on: null, to: inner.start, graph: inner, parent: id });
  }
  return { nodes, edges };
}

/** The id that each node has in the flow's drawing. */
export function drawnIds(flow: FlowGraph): ReadonlyMap<FlowNode, string> {
  const ids = new Map<FlowNode, string>();
  drawFlow(flow, ids);
  return ids;
}
