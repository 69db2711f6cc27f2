import { job, step, type ChunkStepOptions, type ItemReader } from "batchwright";
import { tableWriter } from "batchwright/sql";

export type Item = { n: number };

export function loading(reader: ItemReader<Item>, options: ChunkStepOptions = {}, visit = (_n: number): unknown => 0) {
  const load = step("load", { chunkSize: 10, ...options })
    .read(reader)
    .process(async (item) => (await visit(item.n), item))
    .write(tableWriter("items"));
  return job("load", { steps: [load] });
}

export function failingAt(at: number) {
  return (n: number) => {
    if (n === at) throw new Error("Not now.");
  };
}
