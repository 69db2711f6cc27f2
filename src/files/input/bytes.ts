import type { OpenFile } from "../../stores/file-store.ts";

/** Bytes that can be read from any offset: a stored file's, or those of something inside it. */
export type Bytes = Pick<OpenFile, "size" | "read">;
