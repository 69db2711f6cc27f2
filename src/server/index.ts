export type * as Api from "./api-types.ts";
export { createHandler, type Handler, type HandlerOptions } from "./handler.ts";
export { JobHost, type DashboardOptions, type JobHostOptions } from "./job-host.ts";
export type { RejectsCsvOptions } from "./rejects-csv.ts";
