/** A job's flow as plain nodes and edges. It is stored, so that a flow can be drawn without the job's code. */
export interface FlowDrawing {
  readonly nodes: readonly DrawnNode[];
  readonly edges: readonly DrawnEdge[];
}

export interface DrawnNode {
  readonly id: string;
  readonly kind:
    ("chunk" | "tasklet" | "decider" | "partitioned" | "job" | "flow" | "split") | ("start" | "end" | "fail" | "stop");
  /** A step's name, or the exit code of an `end` or a `fail` that has one. Otherwise empty. */
  readonly name: string;
  /** The `flow` or `split` that it is inside. That node has an edge to the first node of each of its lists. */
  readonly parent: string | null;
}

export interface DrawnEdge {
  readonly from: string;
  readonly to: string;
  /** The pattern of exit codes for which it is taken. Null for the edge that is taken when no pattern matches. */
  readonly on: string | null;
}
