import { iterableReader, job, step, type ItemReader, type ItemWriter } from "batchwright";
import { csvWriter } from "batchwright/files";
import {
  bulkSqlWriter,
  claimingReader,
  indicatorReader,
  queryReader,
  sql,
  sqlWriter,
  tableReader,
  tableWriter,
} from "batchwright/sql";

type Account = { id: number; cents: number };

function* accounts(count: number, more = {}) {
  for (let id = 1; id <= count; id++) yield { id, cents: id % 7, ...more };
}

const everything = sql`select * from accounts`;
const update = () => tableWriter("accounts", { mode: "update" });

const exporting = (reader: ItemReader<object>) => (_rows: number, to: string) =>
  step("export").read(reader).write(csvWriter(to));

const writing = (writer: ItemWriter<Account>, more?: object) => (rows: number) =>
  step("write")
    .read(iterableReader(() => accounts(rows, more)))
    .write(writer);

const claiming = (reader: ItemReader<Account>) => () =>
  step("claim")
    .read(reader)
    .process(({ id }) => ({ id, cents: id % 7 }))
    .write(update());

const STEPS = {
  table: exporting(tableReader("accounts")),
  query: exporting(queryReader(everything, { key: ["id"] })),
  cursor: exporting(queryReader(sql`${everything} order by id`)),
  update: writing(update()),
  versioned: writing(tableWriter("accounts", { mode: "update", version: "version" }), { version: 1 }),
  upsert: writing(tableWriter("accounts", { mode: "upsert" })),
  delete: writing(tableWriter("accounts", { mode: "delete" })),
  statements: writing(sqlWriter(({ id, cents }) => sql`update accounts set cents = ${cents} where id = ${id}`)),
  bulk: writing(
    bulkSqlWriter(
      (items) => sql`update accounts set cents = id % 7 where id in (${sql.join(items.map(({ id }) => id))})`,
    ),
  ),
  claims: claiming(claimingReader("accounts")),
  indicator: claiming(indicatorReader("accounts")),
};

export default job("sql", {
  steps: ({ name, rows, to }) => [STEPS[name as keyof typeof STEPS](Number(rows), String(to))],
});
