// Bills a month's usage on remote workers, and exports the invoices for payment.
import { compositeWriter, job, partitioned, step, type StepScope } from "batchwright";
import { csvWriter, field, total } from "batchwright/files";
import { bulkSqlWriter, evenSplit, queryReader, sql, tableReader, tableWriter, type KeyedPart } from "batchwright/sql";
import { remote } from "batchwright/workers";
import { z } from "zod";

interface Usage {
  id: number;
  account: number;
  region: string;
  cents: number;
}

interface Invoice {
  month: string;
  account: number;
  net: number;
  tax: number;
  usage: number[];
}

const unbilledUsage = (month: string, partition: KeyedPart) =>
  queryReader<Usage>(
    sql`
      select id, account, cents, (select region from accounts where accounts.id = account) as region
      from usage where month = ${month} and not billed`,
    { key: ["account", "id"], partition, partitionKey: ["account"] },
  );

/**
 * One request for a chunk of accounts. A retry or a restart sends sales again, so each has an idempotency key. That
 * names the account and not its place in the input, which late usage would shift.
 */
async function invoice(month: string, taxService: string, accounts: readonly [Usage, ...Usage[]][], scope: StepScope) {
  const sales = accounts.map((usage) => ({
    key: `${month}/${usage[0].account}`,
    region: usage[0].region,
    net: usage.reduce((sum, { cents }) => sum + cents, 0),
  }));
  // The service files each sale for good, unless it is asked only for a quote.
  const response = await fetch(scope.dryRun ? new URL("quotes", taxService) : taxService, {
    method: "POST",
    body: JSON.stringify(sales),
    signal: AbortSignal.any([scope.signal, AbortSignal.timeout(30_000)]),
  });
  if (!response.ok) throw new Error(`The tax service answered ${response.status}. ${await response.text()}`);
  const taxed = z.array(z.object({ net: z.int(), tax: z.int() })).parse(await response.json());
  return accounts.map((usage, index): Invoice => {
    const { net, tax } = taxed[index]!;
    return { month, account: usage[0].account, net, tax, usage: usage.map(({ id }) => id) };
  });
}

/** By id, so that usage which has arrived since it was read stays unbilled. */
const markBilled = bulkSqlWriter<Invoice>(
  (invoices) => sql`update usage set billed = true where id = any(${invoices.flatMap(({ usage }) => usage)})`,
);

export default job("billing", {
  module: import.meta.url,
  params: z.object({ month: z.string().regex(/^\d{4}-\d\d$/), taxService: z.url().default("http://127.0.0.1:8787") }),
  nonIdentifying: ["taxService"],
  dryRun: true,
  steps: ({ month, taxService }) => [
    partitioned("bill", {
      by: { ...evenSplit("accounts", { partitions: 16 }), keepsGroups: true },
      workers: remote(),
      step: (partition) =>
        step("invoice", { chunkSize: 250, concurrency: 2, retry: { attempts: 12, backoff: "20ms" } })
          .read(unbilledUsage(month, partition))
          .groupBy(({ account }) => account)
          .processChunk((accounts, scope) => invoice(month, taxService, accounts, scope))
          .write(
            compositeWriter([tableWriter("invoices", { columns: ["month", "account", "net", "tax"] }), markBilled]),
          ),
    }),

    step("export", { chunkSize: 10_000 })
      .read(tableReader<Omit<Invoice, "usage">>("invoices", { where: sql`month = ${month}` }))
      .process(({ account, net, tax }) => ({ account, cents: net + tax }))
      .write(
        csvWriter(`out/payments-${month}.csv`, {
          columns: ["account", "cents"],
          trailer: {
            prefix: "TOTAL",
            fields: { count: field.integer(), cents: field.bigint() },
            totals: { count: total.count(), cents: total.sum("cents") },
          },
        }),
      ),
  ],
});
