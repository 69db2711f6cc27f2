// The thread behind BulkWriter. It runs each transaction's parts as they come, and replies once to the last.
import { parentPort, workerData, type MessagePort } from "node:worker_threads";
import { OwnershipLostError } from "../../errors/errors.ts";
import type { Row } from "../../domain/sql.ts";
import type { BulkReply, BulkRequest } from "./bulk-writer.ts";
import { BEGIN, classify, COMMIT, DURABLE, Handle, LOCK_WAIT_MS } from "./sqlite-handle.ts";

const port = parentPort as MessagePort;
/** A commit waits while the log is copied into the database, with two syncs. That is done every 16 MB, and not every 4. */
const FOR_LOADS = ["cache_size = -8000", "wal_autocheckpoint = 4000"];
const handle = new Handle(workerData as string, LOCK_WAIT_MS, [...DURABLE, ...FOR_LOADS]);

/** Once a part has failed, the rest of its transaction is passed over. */
let failure: BulkReply | undefined;

port.on("message", (request: BulkRequest) => {
  if (!request) {
    handle.db.close();
    return port.close();
  }
  let rows: Row[] = [];
  try {
    if (!failure) {
      if (!handle.db.inTransaction) handle.run(BEGIN);
      for (const statement of request.statements) rows = handle.run(statement);
      if (request.commits) handle.run(COMMIT);
    }
  } catch (error) {
    const { message, driverCode = "SQLITE_ERROR" } = classify(error);
    failure = error instanceof OwnershipLostError ? { type: "fenced" } : { type: "failed", message, code: driverCode };
    if (handle.db.inTransaction) handle.db.exec("rollback");
  }
  if (!request.commits) return;
  port.postMessage(failure ?? ({ type: "committed", rows } satisfies BulkReply));
  failure = undefined;
});
port.postMessage("ready");
