import { openRepository } from "batchwright";
import { createHandler } from "batchwright/server";

let handler;

export async function GET(request) {
  handler ??= openRepository("sqlite:batchwright.db").then((repository) =>
    createHandler({ repository, basePath: "/batch", token: false }),
  );
  return (await handler)(request);
}
