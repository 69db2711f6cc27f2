export type * from "../../src/server/api-types.ts";
