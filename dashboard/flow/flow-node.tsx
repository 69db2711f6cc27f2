import type { ComponentChildren, VNode } from "preact";
import type { ExecutionDetail, FlowEdge, FlowNode, Step, Way } from "../api/types.ts";
import { href } from "../browser/route.ts";
import { compact, count, percent, sum } from "../format/numbers.ts";
import { duration } from "../format/times.ts";
import { Icon } from "../ui/icon.tsx";
import { STATUS_LOOKS, StatusIcon } from "../ui/status.tsx";
import { isEnding, type PlacedNode } from "./layout.ts";

/** The way that an attempt took, ready to be looked up. */
export interface FlowState {
  readonly execution: ExecutionDetail;
  readonly outcomes: ReadonlyMap<string, Way["nodes"][number]>;
  readonly taken: ReadonlySet<FlowEdge | undefined>;
}

interface NodeProps {
  readonly placed: PlacedNode;
  readonly flowState: FlowState;
  /** The drawing inside a flow or a split. */
  readonly children: ComponentChildren;
}

export function NodeView({ placed: { node, inner, x, y, width, height }, flowState, children }: NodeProps): VNode {
  const { id, kind, name } = node;
  const style = { left: `${x - width / 2}px`, top: `${y - height / 2}px`, width: `${width}px`, height: `${height}px` };
  const outcome = flowState.outcomes.get(id);
  const status = outcome?.state ?? "PENDING";
  const marks = { "data-tone": STATUS_LOOKS[status].tone, "data-status": status, style };
  if (isEnding(kind)) {
    return (
      <li class="flow-ending truncate" title={`${kind} ${name}`} {...marks}>
        {name || kind}
      </li>
    );
  }
  if (inner) {
    return (
      <li class="flow-group" {...marks}>
        <div>
          <StatusIcon status={status} />
          <span class="name truncate" title={name}>
            {name}
          </span>
          <span class="faint">{kind}</span>
        </div>
        {children}
      </li>
    );
  }

  const { steps, id: shown } = flowState.execution;
  const current = steps.findLast((step) => step.name === name);
  const earlier = kind === "decider" || outcome?.executionId === shown ? undefined : outcome?.executionId;
  const fraction = current?.progress?.fraction ?? null;
  const linked = earlier ?? current?.nestedExecutionId ?? null;
  return (
    <li class="flow-step" {...marks}>
      {kind === "decider" ? (
        <span class="status-icon">
          <Icon name="branch" />
        </span>
      ) : (
        <StatusIcon status={status} />
      )}
      <span class="name truncate" title={name}>
        {linked === null ? name : <a href={href(["executions", linked])}>{name}</a>}
      </span>
      <span class="flow-detail truncate">
        {current ? describe(kind, current) : earlier ? `ran in #${earlier}` : (outcome?.exitCode ?? kind)}
      </span>
      {fraction !== null && <i style={{ width: `${fraction * 100}%` }} />}
    </li>
  );
}

function describe(kind: FlowNode["kind"], step: Step): string {
  const { partitions, progress, counts, nestedExecutionId } = step;
  const time = duration(step.duration);
  if (partitions) return `${count(partitions.COMPLETED ?? 0)} of ${count(sum(Object.values(partitions)))} done`;
  if (nestedExecutionId !== null) return `${time} · job #${nestedExecutionId}`;
  if (kind !== "chunk") return time;
  return `${typeof progress?.fraction === "number" ? percent(progress.fraction) : time} · ${compact(counts.read)} read`;
}
