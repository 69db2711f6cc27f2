import { choosePattern } from "../../src/definition/exit-patterns.ts";
import type { ExecutionDetail, Flow, FlowEdge, FlowNode, State } from "../api/types.ts";
import { isActive } from "../ui/status.tsx";

export interface Outcome {
  readonly state: State;
  readonly exitCode: string;
}

/** How far an instance has come in its flow. */
export interface FlowState {
  readonly execution: ExecutionDetail;
  /** How each node that was reached stands, by its id. */
  readonly outcomes: ReadonlyMap<string, Outcome>;
  readonly taken: ReadonlySet<FlowEdge>;
}

const ENDING_STATES = { end: "COMPLETED", fail: "FAILED", stop: "STOPPED" } as const;

export function isEnding(kind: FlowNode["kind"]): kind is keyof typeof ENDING_STATES {
  return kind in ENDING_STATES;
}

export function flowStateOf(execution: ExecutionDetail, flow: Flow): FlowState {
  const visits = new Map<string, readonly Outcome[]>([
    ...Map.groupBy(execution.earlierSteps, nameOf),
    ...Map.groupBy(execution.steps, nameOf),
  ]);
  const decisions = new Map(Object.entries(execution.decisions));
  const nodes = new Map(flow.nodes.map((node) => [node.id, node]));
  const members = Map.groupBy(flow.nodes, ({ parent }) => parent);
  const ways = Map.groupBy(flow.edges, ({ from }) => from);
  const outcomes = new Map<string, Outcome>();
  const taken = new Set<FlowEdge>();

  /** Follows the nodes directly inside `parent`, and gives the outcomes from which no way was taken. */
  function follow(parent: string | null): Outcome[] {
    const last: Outcome[] = [];
    for (const node of members.get(parent) ?? []) {
      if (node.kind === "start" || isEnding(node.kind)) continue;
      const inner = follow(node.id);
      const exitCode = decisions.get(node.name);
      // A split and a decider have no step execution. A step in a loop has one for each visit.
      const all: readonly Outcome[] =
        node.kind === "split"
          ? combine(inner)
          : exitCode === undefined
            ? (visits.get(node.name) ?? [])
            : [{ state: "COMPLETED", exitCode }];
      const onward = (ways.get(node.id) ?? []).filter(({ to }) => nodes.get(to)?.parent === parent);
      for (const outcome of all) {
        outcomes.set(node.id, outcome);
        const way = wayTaken(onward, outcome);
        const target = way && nodes.get(way.to);
        if (way) taken.add(way);
        if (target && isEnding(target.kind)) {
          const state = ENDING_STATES[target.kind];
          const ending = { state, exitCode: target.name || state };
          outcomes.set(target.id, ending);
          last.push(ending);
        } else if (!way && outcome === all.at(-1)) last.push(outcome);
      }
    }
    return last;
  }

  follow(null);
  return { execution, outcomes, taken };
}

function nameOf({ name }: { readonly name: string }): string {
  return name;
}

/** A split stands as its branch that still runs, else that failed, else that stopped, else that has a code of its own. */
function combine(branches: readonly Outcome[]): Outcome[] {
  const leading =
    branches.find(({ state }) => isActive(state)) ??
    branches.find(({ state }) => state === "FAILED") ??
    branches.find(({ state }) => state !== "COMPLETED") ??
    branches.find(({ exitCode }) => exitCode !== "COMPLETED") ??
    branches[0];
  return leading ? [leading] : [];
}

function wayTaken(ways: readonly FlowEdge[], { state, exitCode }: Outcome): FlowEdge | undefined {
  if (state !== "COMPLETED" && state !== "FAILED") return undefined;
  const failed = state === "FAILED" || exitCode === "FAILED";
  const patterns = ways.flatMap(({ on }) => on ?? []);
  const pattern = choosePattern(patterns, exitCode, failed);
  const goesOn = !failed && (patterns.length === 0 || exitCode.startsWith("COMPLETED"));
  return pattern !== undefined || goesOn ? ways.find(({ on }) => on === (pattern ?? null)) : undefined;
}
