import { setImmediate as nextTurn } from "node:timers/promises";
import { RowEncoder } from "../files/csv/row-encoder.ts";
import { loadExecutionState } from "../repository/history/execution-state.ts";
import { findRejects, type RejectFilter } from "../repository/history/reject-search.ts";
import type { Store } from "../repository/job-repository.ts";
import { redact } from "../secrets/redact.ts";
import { rejectView } from "./execution-summaries.ts";

const COLUMNS = ["step", "phase", "source", "line", "error", "raw", "item"] as const;

export interface RejectsCsvOptions extends RejectFilter {
  /** The default is all of them. `source` is a path on the server. */
  readonly columns?: readonly (typeof COLUMNS)[number][] | undefined;
}

const PAGE = 1000;

/** Tells Excel that the text is UTF-8. */
const BYTE_ORDER_MARK = Buffer.from("\uFEFF");

/** An instance's rejects as a download, a page at a time. A cell that a spreadsheet would run is made text. */
export async function rejectsCsv(store: Store, id: number, options: RejectsCsvOptions): Promise<Response> {
  const { columns = COLUMNS, ...filter } = options;
  const { instanceId } = await loadExecutionState(store, id);
  const encoder = new RowEncoder({ separator: ",", lineEnd: "\r\n", quoteAll: false, verbatim: false });
  const encode = (rows: readonly (readonly unknown[])[]): Buffer => {
    encoder.begin();
    for (const row of rows) encoder.row(row.map((cell) => (typeof cell === "string" ? defuse(redact(cell)) : cell)));
    return encoder.bytes();
  };

  let cursor: number | undefined;
  const body = new ReadableStream<Uint8Array>({
    start: (controller) => controller.enqueue(Buffer.concat([BYTE_ORDER_MARK, encode([columns])])),
    async pull(controller) {
      await nextTurn();
      const items = await findRejects(store, instanceId, { ...filter, cursor }, PAGE);
      controller.enqueue(encode(items.map(rejectView).map((reject) => columns.map((name) => reject[name]))));
      cursor = items.at(-1)?.id;
      if (items.length < PAGE) controller.close();
    },
  });
  return new Response(body, {
    headers: {
      "content-type": "text/csv; charset=utf-8",
      "content-disposition": `attachment; filename="rejects-${id}.csv"`,
    },
  });
}

/**
 * The encoder guards the start of a cell. But a spreadsheet that is set to split at semicolons or tabs does not heed our
 * quotes, and raw records are full of those characters. So a formula after one of them is guarded too.
 */
function defuse(text: string): string {
  return text.replace(/(?<=[;\t\r\n])(?="*(?:[=@]|[-+](?![\d.,]*(?:[;\t\r\n"]|$))))/g, "'");
}
