/** The processes that run `batchwright worker`. */
export interface RemoteWorkers {
  readonly type: "remote";
}
