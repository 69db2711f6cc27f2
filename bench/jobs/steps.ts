// Each runs in the scratch directory, and writes under out/.
import {
  command,
  compositeWriter,
  iterableReader,
  job,
  pagedReader,
  routingWriter,
  sequenceReader,
  step,
  type ItemReader,
} from "batchwright";
import {
  checkFile,
  csvReader,
  csvWriter,
  field,
  matchReader,
  mergeReader,
  moveStep,
  splitWriter,
  verbatim,
} from "batchwright/files";
import { orderItems } from "../order-items.js";

const by = [{ number: "id" }] as const;
const byId = (path: string) => csvReader(path, { fields: { id: field.integer() } });
const payments = csvReader("paid.csv", { fields: { id: field.integer(), paid: field.text() } });
const out = () => csvWriter("out/all.csv");
const orders = () => step("copy").read(csvReader("all.csv"));
const copy = (reader: ItemReader<object>) => step("copy").read(reader).write(out());

function pages(rows: number) {
  const items = orderItems(rows);
  return pagedReader(
    (page: number = 0) => ({
      items: Array.from({ length: Math.min(500, rows - 500 * page) }, () => items.next().value),
      next: 500 * (page + 1) < rows ? page + 1 : null,
    }),
    { source: "orders" },
  );
}

const STEPS = {
  merge: () =>
    step("merge")
      .read(mergeReader([byId("odd.csv"), byId("even.csv")], { by }))
      .write(verbatim("out/all.csv")),
  match: () =>
    step("match")
      .read(matchReader({ left: byId("all.csv"), right: payments, by, append: ["paid"] }))
      .write(verbatim("out/all.csv")),
  "merge-items": () => copy(mergeReader([csvReader("odd.csv"), csvReader("even.csv")], { by })),
  "match-items": () =>
    step("match")
      .read(matchReader({ left: csvReader("all.csv"), right: csvReader("paid.csv"), by }))
      .process(({ left, right }) => ({ ...left[0], paid: right[0].paid }))
      .write(out()),
  split: () =>
    step("split", { chunkSize: 10_000 })
      .read(csvReader("all.csv", { fields: { city: field.text() } }))
      .write(splitWriter({ by: "city", to: (name) => verbatim(`out/${name}.csv`) })),
  "split-items": () =>
    step("split", { chunkSize: 10_000 })
      .read(csvReader("all.csv"))
      .write(splitWriter({ by: "city", to: (name) => csvWriter(`out/${name}.csv`) })),
  move: () => moveStep("move", { from: "moved.csv", to: "out/" }),
  "check-file": () => checkFile("check", csvReader("all.csv")),
  command: () => command("copy", ["cp", "all.csv", "out/"]),

  copy: () => copy(csvReader("all.csv")),
  glob: () => copy(csvReader("part-*.csv")),
  sequence: () => copy(sequenceReader([csvReader("part-0*.csv"), csvReader("part-1*.csv")])),
  composite: () => orders().write(compositeWriter([out()])),
  routing: () => orders().write(routingWriter(() => "all", { all: out() })),
  "group-by": () =>
    orders()
      .groupBy(({ id }) => Number(id) >> 2)
      .flatMap((group) => group)
      .write(out()),
  "flat-map": () =>
    orders()
      .flatMap((order) => [order])
      .write(out()),
  "process-chunk": () =>
    orders()
      .processChunk((chunk) => chunk)
      .write(out()),

  iterable: (rows: number) => copy(iterableReader(() => orderItems(rows))),
  paged: (rows: number) => copy(pages(rows)),
};

export default job("steps", { steps: ({ name, rows }) => [STEPS[name as keyof typeof STEPS](Number(rows))] });
