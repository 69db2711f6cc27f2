import { JobLauncher, openRepository } from "batchwright";
import importOrders from "../../jobs/import-orders.js";

export async function POST() {
  await using repository = await openRepository("sqlite:batchwright.db");
  const { steps } = await new JobLauncher(repository).run(importOrders, { files: "order*.csv" });
  return Response.json(steps.at(-1));
}
