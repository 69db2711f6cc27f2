import { choosePattern, namesFailed } from "../definition/exit-patterns.ts";
import { CRASHED } from "../domain/exit-status.ts";
import type { DrawnEdge, DrawnNode, FlowDrawing } from "../domain/flow-drawing.ts";
import { groupBy } from "../values/group-by.ts";
import type * as Api from "./api-types.ts";

/** How a node of the flow ended once, or how it stands. */
export interface Visit {
  readonly name: string;
  readonly state: Api.State;
  readonly exitCode: string;
  readonly exitMessage: string;
  readonly executionId: number;
}

/** The visits to a node in the attempt or, if there are none, the last one before it. */
export type VisitsTo = (node: DrawnNode) => readonly Visit[];

/** Where a list of steps has got to, with the failures whose branches it is in, outermost first. */
interface End {
  readonly visit: Visit | undefined;
  readonly handling: readonly Visit[];
}

export interface WayTaken {
  readonly way: Api.Way;
  /** The failures that branches were dealing with when the attempt failed. */
  readonly handling: readonly Visit[];
}

const ENDINGS: Partial<Record<DrawnNode["kind"], Api.State>> = { end: "COMPLETED", fail: "FAILED" };

/**
 * Walks the drawing from its start as the attempt walked the flow: by its own outcomes, and by those that it replayed.
 * What an earlier attempt ran on another way is never reached.
 */
export function wayTaken(flow: FlowDrawing, attempt: Visit, visitsTo: VisitsTo): WayTaken {
  const nodes = new Map(flow.nodes.map((node) => [node.id, node]));
  const members = groupBy(flow.nodes, ({ parent }) => parent);
  const ways = groupBy(flow.edges, ({ from }) => from);
  const outcomes = new Map<string, Visit>();
  const taken = new Set<DrawnEdge>();
  const isOwn = ({ executionId }: Visit): boolean => executionId === attempt.executionId;
  const hasRun = (node: DrawnNode): boolean => visitsTo(node).some(isOwn) || (members.get(node.id) ?? []).some(hasRun);
  const waysWithin = (from: string, parent: string | null): DrawnEdge[] =>
    (ways.get(from) ?? []).filter(({ to }) => nodes.get(to)?.parent === parent);

  const usual = new Set(flow.nodes.slice(0, 1).map(({ id }) => id));
  for (const id of usual) for (const { to, on } of ways.get(id) ?? []) if (!namesFailed(on ?? "")) usual.add(to);

  /** Follows the nodes directly inside `parent`. `around` is how the flow or job that holds them stands. */
  function follow(parent: string | null, around: Visit): End[] {
    const ends: End[] = [];
    const reached = new Map<string, readonly Visit[]>();
    const take = (way: DrawnEdge, from: Visit | undefined, handling: readonly Visit[]): void => {
      const target = nodes.get(way.to) as DrawnNode;
      const state = ENDINGS[target.kind];
      const own = from !== undefined && isOwn(from);
      // A restart goes back from a `fail`, and a step that fails by the job's timeout takes no branch.
      if (state === "FAILED" && !own && !hasFailed(around)) return;
      if (!state && own && from.state === "FAILED" && target.kind !== "stop" && !hasRun(target)) return;
      taken.add(way);
      if (state) {
        const visit = { ...(from ?? around), state, exitCode: target.name || state };
        outcomes.set(target.id, { ...visit, executionId: around.executionId });
        ends.push({ visit, handling });
      } else if (!reached.has(target.id)) reached.set(target.id, usual.has(target.id) ? [] : handling);
    };
    const leave = (node: DrawnNode, handling: readonly Visit[]): void => {
      const { visits, inner } = enter(node, around);
      const within = [...handling, ...inner.flatMap((end) => (end.visit?.state === "FAILED" ? end.handling : []))];
      const last = visits.at(-1);
      const isPassedStop = node.kind === "stop" && last?.state === "COMPLETED";
      if (last && !isPassedStop) outcomes.set(node.id, last);
      if (!last) ends.push({ visit: undefined, handling });
      for (const visit of visits) {
        const way = wayFor(waysWithin(node.id, parent), visit);
        if (way) take(way, visit, visit.state === "FAILED" ? [...within, visit] : handling);
        else if (visit === last) ends.push({ visit, handling: within });
      }
    };

    for (const way of waysWithin(parent ?? flow.nodes[0]?.id ?? "", parent)) take(way, undefined, []);
    const left = new Set<string>();
    const goOn = (): void => {
      for (const [id, handling] of reached) {
        if (!left.has(id)) leave(nodes.get(id) as DrawnNode, handling);
        left.add(id);
      }
    };
    goOn();
    // A restart in the middle of a loop runs steps to which only the rounds before it lead.
    for (const node of members.get(parent) ?? []) if (!reached.has(node.id) && hasRun(node)) reached.set(node.id, []);
    goOn();
    return ends;
  }

  function enter(node: DrawnNode, around: Visit): { visits: readonly Visit[]; inner: readonly End[] } {
    const visits = visitsTo(node);
    const last = visits.at(-1);
    if (node.kind === "flow" && last) return { visits, inner: follow(node.id, last) };
    if (node.kind === "split") {
      const inner = follow(node.id, last ?? around);
      const combined = combine(inner, attempt);
      // A split may fail although its branches have completed.
      const outcome = last && isOwn(last) && combined?.state !== "FAILED" ? last : combined;
      return { visits: outcome ? [outcome] : [], inner };
    }
    // The attempt has no outcome for a stop inside a flow that it replayed, or that release 0.1.0 ran.
    const isImplied = node.kind === "stop" && !last && ["COMPLETED", "STOPPED"].includes(around.state);
    return { visits: isImplied ? [{ ...around, exitCode: around.state }] : visits, inner: [] };
  }

  const failed = follow(null, attempt).filter(({ visit }) => visit?.state === "FAILED");
  return {
    way: {
      nodes: [...outcomes].map(([id, { state, exitCode, executionId }]) => ({ id, state, exitCode, executionId })),
      edges: flow.edges.flatMap((edge, index) => (taken.has(edge) ? [index] : [])),
    },
    handling: failed.flatMap(({ handling }) => handling),
  };
}

function hasFailed({ state, exitCode }: Visit): boolean {
  return state === "FAILED" && exitCode !== CRASHED;
}

const PRECEDENCE: readonly Api.State[] = ["STARTED", "STOPPING", "CRASHED", "SILENT", "FAILED", "STOPPED"];

/** A split stands as its branch that still runs, else that failed, else that stopped, else that has a code of its own. */
function combine(ends: readonly End[], attempt: Visit): Visit | undefined {
  const visits = ends.flatMap(({ visit }) => visit ?? []);
  // A crash is stored as a failure, but no branch takes it, even if another step of the split had failed before.
  const stateOf = ({ state, exitCode }: Visit): Api.State => (exitCode === CRASHED ? "CRASHED" : state);
  const [leading] = PRECEDENCE.flatMap((state) => visits.filter((visit) => stateOf(visit) === state));
  if (leading || visits.length === 0) return leading;
  // A branch that is between two steps stands as the attempt does.
  if (visits.length < ends.length && attempt.state !== "COMPLETED") return attempt;
  const latest = Math.max(...visits.map(({ executionId }) => executionId));
  const telling = visits.find(({ exitCode }) => exitCode !== "COMPLETED") ?? (visits[0] as Visit);
  return { ...telling, executionId: latest };
}

function wayFor(ways: readonly DrawnEdge[], visit: Visit): DrawnEdge | undefined {
  const { state, exitCode } = visit;
  if (state !== "COMPLETED" && !hasFailed(visit)) return undefined;
  const failed = state === "FAILED" || exitCode === "FAILED";
  const patterns = ways.flatMap(({ on }) => on ?? []);
  const pattern = choosePattern(patterns, exitCode, failed);
  const goesOn = !failed && (patterns.length === 0 || exitCode.startsWith("COMPLETED"));
  return pattern !== undefined || goesOn ? ways.find(({ on }) => on === (pattern ?? null)) : undefined;
}
