import { Graph, layout, type EdgeLabel, type GraphLabel, type NodeLabel, type Point } from "@dagrejs/dagre";
import type { Flow, FlowEdge, FlowNode } from "../api/types.ts";

export type Direction = "LR" | "TB";

export interface Size {
  readonly width: number;
  readonly height: number;
}

/** A node with the place of its centre. A flow or a split has the drawing of its own steps inside it. */
export interface PlacedNode extends Size, Point {
  readonly node: FlowNode;
  readonly inner: Drawing | undefined;
}

export interface PlacedEdge {
  readonly edge: FlowEdge;
  /** As the `d` of an SVG path. */
  readonly path: string;
  readonly end: Point;
  /** Where its arrow points, in degrees. */
  readonly heading: number;
  readonly label: Point & { readonly width: number };
}

export interface Drawing extends Size {
  readonly nodes: readonly PlacedNode[];
  readonly edges: readonly PlacedEdge[];
}

export function isEnding(kind: FlowNode["kind"]): boolean {
  return kind === "end" || kind === "fail" || kind === "stop";
}

/** These agree with flow.css. The sizes of text are in rem. */
const TEXT = { step: 0.8125, group: 0.75, ending: 0.6875, label: 0.625 };
const STEP_HEIGHT = 48;
const GROUP = { header: 30, padding: 12 };

/**
 * Places the nodes that are directly inside `parent`. Each group is laid out by itself, and is then one box among its
 * neighbours, because dagre cannot lead an edge to a cluster.
 */
export function layOut(flow: Flow, direction: Direction, parent: string | null = null): Drawing {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  // This alignment keeps the plain way on straight, and has the branches leave it.
  graph.setGraph({ rankdir: direction, align: "UR", nodesep: 16, edgesep: 14, ranksep: 28 });

  const members = flow.nodes
    .filter((node) => node.parent === parent && node.kind !== "start")
    .map((node) => {
      const inner = flow.nodes.some((each) => each.parent === node.id) ? layOut(flow, direction, node.id) : undefined;
      const box: NodeLabel = { ...sizeOf(node, inner) };
      graph.setNode(node.id, box);
      return { node, inner, box };
    });
  const links = flow.edges
    .filter(({ from, to }) => graph.hasNode(from) && graph.hasNode(to))
    .filter((edge) => !isIdle(edge, flow))
    .map((edge, index) => {
      const line: EdgeLabel =
        edge.on === null
          ? { weight: 4 }
          : { width: textWidth(edge.on, TEXT.label, 150) + 12, height: 18, labelpos: "c" };
      graph.setEdge(edge.from, edge.to, line, String(index));
      return { edge, line };
    });
  layout(graph);

  const nodes = members.map(({ node, inner, box: { x = 0, y = 0, width, height } }) => ({
    node,
    inner,
    x,
    y,
    width,
    height,
  }));
  const byId = new Map(nodes.map((placed) => [placed.node.id, placed]));
  const edges = links.flatMap(({ edge, line }) => {
    const [from, to] = [byId.get(edge.from), byId.get(edge.to)];
    return from && to ? [route(edge, line, from, to, direction)] : [];
  });
  const { width = 0, height = 0 } = graph.graph();
  return { nodes, edges, width: Math.max(0, width), height: Math.max(0, height) };
}

/** Every decider has a plain way on, which only clutters the drawing where a branch leads to the same step. */
function isIdle({ from, to, on }: FlowEdge, { nodes, edges }: Flow): boolean {
  const isDecider = on === null && nodes.some(({ id, kind }) => id === from && kind === "decider");
  return isDecider && edges.some((other) => other.from === from && other.to === to && other.on !== null);
}

function sizeOf({ kind, name }: FlowNode, inner: Drawing | undefined): Size {
  if (inner) {
    const width = Math.max(inner.width + 2 * GROUP.padding, textWidth(name, TEXT.group, 180) + 90);
    return { width, height: inner.height + GROUP.header + GROUP.padding };
  }
  if (isEnding(kind)) return { width: textWidth(name || kind, TEXT.ending, 160) + 22, height: 24 };
  const least = kind === "tasklet" || kind === "decider" ? 112 : 148;
  return { width: Math.max(least, textWidth(name, TEXT.step, 220) + 44), height: STEP_HEIGHT };
}

const ruler = document.createElement("canvas").getContext("2d") as CanvasRenderingContext2D;

/** In the font that this machine has, rounded up to an even number. The style sheet cuts short what is wider than `most`. */
function textWidth(text: string, size: number, most: number): number {
  const rem = Number.parseFloat(getComputedStyle(document.documentElement).fontSize);
  ruler.font = `550 ${size * rem}px ${getComputedStyle(document.body).fontFamily}`;
  return Math.min(most, 2 * Math.ceil(ruler.measureText(text).width / 2));
}

/** Leaves and enters at the middle of a side, and bends smoothly through the points that dagre has kept free. */
function route(edge: FlowEdge, line: EdgeLabel, from: PlacedNode, to: PlacedNode, direction: Direction): PlacedEdge {
  const [along, across, length] = direction === "LR" ? (["x", "y", "width"] as const) : (["y", "x", "height"] as const);
  const label = { x: line.x ?? 0, y: line.y ?? 0, width: line.width ?? 0 };
  if (from === to) return { edge, label, ...loop(from, label, direction) };
  const returns = to[along] <= from[along];
  const between = (line.points ?? []).slice(1, -1);
  const side = (node: PlacedNode, sign: number): Point => ({
    x: node.x,
    y: node.y,
    [along]: node[along] + (sign * node[length]) / 2,
    // A way back keeps clear of the way forward.
    [across]: node[across] + (returns ? ((between[0] ?? node)[across] > node[across] ? 12 : -12) : 0),
  });
  const start = side(from, returns ? -1 : 1);
  const end = side(to, returns ? 1 : -1);
  // A bend halfway between two neighbours only makes a kink.
  const points = [...(between.length === 1 && edge.on === null ? [] : between), end];
  const curves = points.map((point, index) => {
    const last = points[index - 1] ?? start;
    const middle = { [along]: (last[along] + point[along]) / 2 };
    return `C${[{ ...last, ...middle }, { ...point, ...middle }, point].map(({ x, y }) => `${x},${y}`).join(" ")}`;
  });
  const heading = (direction === "LR" ? 0 : 90) + (returns ? 180 : 0);
  return { edge, path: `M${start.x},${start.y}${curves.join("")}`, end, heading, label };
}

/** A step that leads back to itself. Dagre leaves room for that below it, or to its right. */
function loop(
  { x, y, width, height }: PlacedNode,
  turn: Point,
  direction: Direction,
): Omit<PlacedEdge, "edge" | "label"> {
  if (direction === "LR") {
    const end = { x: x - 28, y: y + height / 2 };
    return { path: `M${x + 28},${end.y}V${turn.y}H${end.x}V${end.y}`, end, heading: 270 };
  }
  const end = { x: x + width / 2, y: y - 16 };
  return { path: `M${end.x},${y + 16}H${turn.x}V${end.y}H${end.x}`, end, heading: 180 };
}
