export type * as Api from "./api-types.ts";
export { createHandler, type Handler, type HandlerOptions } from "./handler.ts";
