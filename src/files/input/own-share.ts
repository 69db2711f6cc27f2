import { resolve } from "node:path";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { StepScope } from "../../domain/scope.ts";

/** The values of a partition that has one file, or a part of one, as its share of the input. */
export interface FileShare<Kind extends "file" | "file part" = "file" | "file part"> {
  readonly kind: Kind;
  readonly path: string;
}

/** Refuses to read the whole input in a partition of it: every partition would, and each record would count many times. */
export function checkOwnShare(files: readonly string[], { step: { partition } }: StepScope): void {
  const { kind, path = "" } = (partition?.values ?? {}) as Partial<FileShare>;
  const isMore = kind === "file part" || (kind === "file" && files.length > 1);
  if (!isMore || !files.some((file) => resolve(file) === resolve(path))) return;
  throw new JobDefinitionError(
    kind === "file"
      ? `Each partition would read all ${files.length} files. Give its reader the \`path\` of its own values.`
      : `Each partition would read the whole of ${path}. Read \`parts.reader(part)\`, where \`parts\` is the strategy.`,
  );
}
