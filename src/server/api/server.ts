import { boolean, named, oneOf, string, type TypeOf } from "../json-schema.ts";

export type Info = TypeOf<typeof info>;
export const info = named("Info", {
  version: string,
  /** Where the repository is, without a password. */
  repository: string,
  readOnly: boolean,
});

export type Health = TypeOf<typeof health>;
export const health = named("Health", { status: oneOf(["up", "down"]) });
