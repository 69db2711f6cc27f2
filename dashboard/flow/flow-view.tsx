import type { VNode } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import type { ExecutionDetail, Flow } from "../api/types.ts";
import { useWidth } from "../browser/use-width.ts";
import { NodeView, type FlowState } from "./flow-node.tsx";
import { layOut, type Drawing, type PlacedEdge } from "./layout.ts";
import "./flow.css";

/** A drawing shrinks to fit, but not until it cannot be read: then it scrolls. */
const SMALLEST_SCALE = 0.8;
const MARGIN = 20;

export function FlowView({
  execution,
  flow: latest,
}: {
  readonly execution: ExecutionDetail;
  readonly flow: Flow;
}): VNode {
  // An execution's flow never changes, though each answer brings a new copy of it.
  const flow = useRef(latest).current;
  const frame = useRef<HTMLDivElement>(null);
  const width = useWidth(frame);
  const direction = width === 0 ? undefined : width < 600 ? "TB" : "LR";
  const drawing = useMemo(() => direction && layOut(flow, direction), [flow, direction]);

  // A drawing that scrolls opens at the step that failed or is running.
  useEffect(() => {
    const view = frame.current;
    const step = view?.querySelector(".flow-step:is([data-tone=bad], [data-tone=busy])")?.getBoundingClientRect();
    if (!view || !step) return;
    const { left, top } = view.getBoundingClientRect();
    view.scrollBy(step.left + step.width / 2 - left - view.clientWidth / 2, step.top - top - view.clientHeight / 2);
  }, [drawing]);

  const zoom = drawing && Math.min(1, Math.max(SMALLEST_SCALE, (width - 2) / (drawing.width + 2 * MARGIN)));
  return (
    <div ref={frame} class="flow" tabIndex={0} role="group" aria-label="Drawing of the flow">
      {drawing && (
        <div style={{ zoom, padding: `${MARGIN}px` }}>
          <DrawingView drawing={drawing} flowState={flowStateOf(execution, flow)} />
        </div>
      )}
    </div>
  );
}

function flowStateOf(execution: ExecutionDetail, { edges }: Flow): FlowState {
  const { way } = execution;
  const outcomes = new Map(way.nodes.map((node) => [node.id, node]));
  return { execution, outcomes, taken: new Set(way.edges.map((index) => edges[index])) };
}

function DrawingView({ drawing, flowState }: { readonly drawing: Drawing; readonly flowState: FlowState }): VNode {
  const { nodes, edges, width, height } = drawing;
  const isTaken = ({ edge }: PlacedEdge): boolean => flowState.taken.has(edge);
  return (
    <div class="flow-drawing" style={{ width: `${width}px`, height: `${height}px` }}>
      <svg width={width} height={height} aria-hidden="true">
        {/* The ways that were taken lie on top of the others. */}
        {edges
          .toSorted((a, b) => Number(isTaken(a)) - Number(isTaken(b)))
          .map((placed) => (
            <g data-taken={isTaken(placed)}>
              <path class="flow-line" d={placed.path} />
              <path
                d="M0 0l-6-3.5v7z"
                transform={`translate(${placed.end.x} ${placed.end.y}) rotate(${placed.heading})`}
              />
            </g>
          ))}
      </svg>
      <ol>
        {nodes.map((placed) => (
          <NodeView key={placed.node.id} placed={placed} flowState={flowState}>
            {placed.inner && <DrawingView drawing={placed.inner} flowState={flowState} />}
          </NodeView>
        ))}
      </ol>
      {edges.map((placed) => {
        const { edge, label } = placed;
        const style = { left: `${label.x}px`, top: `${label.y}px`, maxWidth: `${label.width + 12}px` };
        return (
          edge.on !== null && (
            <span class="flow-label truncate" data-taken={isTaken(placed)} title={edge.on} style={style}>
              {edge.on}
            </span>
          )
        );
      })}
    </div>
  );
}
