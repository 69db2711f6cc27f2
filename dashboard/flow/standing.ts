import { choosePattern } from "../../src/definition/exit-patterns.ts";
import type { ExecutionDetail, Flow, FlowEdge, FlowNode, Step, StepRun } from "../api/types.ts";

/** How far an instance has come in its flow. */
export interface Standing {
  /** The last run of each step, by name. One that an earlier attempt ran has that attempt's `executionId`. */
  readonly runs: ReadonlyMap<string, Step | (StepRun & { readonly executionId: number })>;
  readonly decisions: ReadonlyMap<string, string>;
  readonly taken: ReadonlySet<FlowEdge>;
  readonly reached: ReadonlySet<string>;
}

interface Ending {
  readonly status: string;
  readonly exitCode: string;
}

export function standingOf(execution: ExecutionDetail, flow: Flow): Standing {
  const runs = new Map([...execution.earlierSteps, ...execution.steps].map((run) => [run.name, run]));
  const decisions = new Map(Object.entries(execution.decisions));

  const endingsOf = ({ kind, name }: FlowNode): readonly Ending[] => {
    if (kind === "end" || kind === "fail" || kind === "stop") return [];
    const decision = decisions.get(name);
    if (decision !== undefined) return [{ status: "COMPLETED", exitCode: decision }];
    // A step in a loop may have left by a different edge on each visit.
    const visits = execution.steps.filter((step) => step.name === name);
    return visits.length > 0 ? visits : execution.earlierSteps.filter((step) => step.name === name);
  };
  const parents = new Map(flow.nodes.map(({ id, parent }) => [id, parent]));
  const taken = new Set(
    flow.nodes.flatMap((node) => {
      const ways = flow.edges.filter(({ from, to }) => from === node.id && parents.get(to) !== node.id);
      return endingsOf(node).flatMap((ending) => wayTaken(ways, ending) ?? []);
    }),
  );
  return { runs, decisions, taken, reached: new Set([...taken].map(({ to }) => to)) };
}

function wayTaken(ways: readonly FlowEdge[], { status, exitCode }: Ending): FlowEdge | undefined {
  if (status !== "COMPLETED" && status !== "FAILED") return undefined;
  const failed = status === "FAILED" || exitCode === "FAILED";
  const patterns = ways.flatMap(({ on }) => on ?? []);
  const pattern = choosePattern(patterns, exitCode, failed);
  const goesOn = !failed && (patterns.length === 0 || exitCode.startsWith("COMPLETED"));
  return pattern !== undefined || goesOn ? ways.find(({ on }) => on === (pattern ?? null)) : undefined;
}
