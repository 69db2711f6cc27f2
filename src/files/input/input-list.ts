import type { StepScope } from "../../domain/scope.ts";
import { isMissing, listInputs, namesMany, withoutAbsent } from "../../stores/inputs.ts";
import { shown } from "../../stores/paths.ts";
import { checkText } from "../../values/option-checks.ts";
import { noFileMatches, noSuchFile } from "./input-errors.ts";

/** One file, a glob such as `in/*.csv`, or a list of files. */
export type InputPath = string | readonly string[];

export function checkInputPath(path: InputPath): void {
  for (const each of Array.isArray(path) ? path : [path]) checkText(each, "The path of an input file");
}

/** The files that a step starts with. There are none only if `allowNoFiles` is set. */
export async function filesToRead(
  path: InputPath,
  { allowNoFiles }: { readonly allowNoFiles?: boolean | undefined },
  scope: StepScope,
): Promise<readonly string[]> {
  const named = [path].flat();
  const isGlob = typeof path === "string" && (await namesMany(path, scope));
  if (allowNoFiles) return isGlob ? listInputs(path, scope) : withoutAbsent(named, scope);
  if (typeof path === "string" && !isGlob && (await isMissing(path, scope))) throw noSuchFile(shown(path));
  const files = isGlob ? await listInputs(path, scope) : named;
  if (files.length === 0) throw noFileMatches(named.map(shown).join(", "));
  return files;
}
