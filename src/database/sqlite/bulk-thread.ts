// The thread behind BulkWriter. It runs each transaction's parts as they come.
import { parentPort, workerData, type MessagePort } from "node:worker_threads";
import { OwnershipLostError } from "../../errors/errors.ts";
import { withRowCount, type Statement } from "../driver.ts";
import type { BulkReply, BulkRequest } from "./bulk-writer.ts";
import { BEGIN, classify, COMMIT, DURABLE, Handle, LOCK_WAIT_MS } from "./sqlite-handle.ts";

const port = parentPort as MessagePort;
/** A commit waits while the log is copied into the database, with two syncs. That is done every 16 MB, and not every 4. */
const FOR_LOADS = ["cache_size = -8000", "wal_autocheckpoint = 4000"];
const handle = new Handle(workerData as string, LOCK_WAIT_MS, [...DURABLE, ...FOR_LOADS]);

const NO_ROWS = withRowCount([], 0);

/** Once a part has failed, the rest of its transaction is passed over. */
let failure: BulkReply | undefined;

port.on("message", (request: BulkRequest) => {
  if (!request) {
    handle.db.close();
    return port.close();
  }
  const { statements, last } = request;
  let rows = NO_ROWS;
  try {
    if (!failure && last !== "rollback") {
      if (!handle.db.inTransaction) handle.run(BEGIN);
      let text = "";
      for (const each of statements) {
        const statement: Statement = "text" in each ? each : { text, values: each };
        rows = handle.run(statement);
        text = statement.text;
      }
      if (last === "commit") handle.run(COMMIT);
    }
  } catch (error) {
    const { message, driverCode = "SQLITE_ERROR" } = classify(error);
    failure = error instanceof OwnershipLostError ? { type: "fenced" } : { type: "failed", message, code: driverCode };
  }
  if ((failure || last === "rollback") && handle.db.inTransaction) handle.db.exec("rollback");
  if (last) port.postMessage(failure ?? ({ type: "done", rows, rowCount: rows.rowCount } satisfies BulkReply));
  if (last === "commit" || last === "rollback") failure = undefined;
});
port.postMessage("ready");
