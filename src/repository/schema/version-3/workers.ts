import type { Ddl } from "../tables.ts";

/** How many queued jobs a worker runs. */
export function workerLaunches({ addColumns, optional }: Ddl): string[] {
  return addColumns("WORKER", optional.number("LAUNCHES"));
}
