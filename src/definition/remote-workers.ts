/** The processes that run `batchwright worker`, as `remote()` of `batchwright/workers` names them. */
export interface RemoteWorkers {
  readonly type: "remote";
}

export function isRemote(value: unknown): value is RemoteWorkers {
  return typeof value === "object" && value !== null && "type" in value && value.type === "remote";
}
