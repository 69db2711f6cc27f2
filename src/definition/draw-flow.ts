import type { DrawnEdge, DrawnNode, FlowDrawing } from "../domain/flow-drawing.ts";
import type { FlowGraph, FlowNode } from "./flow-graph.ts";

/** The nodes that a flow can reach, and the edges between them. Flows of the same shape give the same drawing. */
export function drawFlow(flow: FlowGraph): FlowDrawing {
  const nodes: DrawnNode[] = [{ id: "0", kind: "start", name: "", parent: null }];
  const edges: DrawnEdge[] = [];
  const ids = new Map<FlowNode, string>();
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
