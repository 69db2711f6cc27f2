import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ChunkStep } from "../../definition/chunk-step.ts";
import { hasImported } from "../../definition/job-module.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { StepOutline } from "./transport.ts";

/**
 * What a step that is rebuilt from the module at `path` must agree with. Source text counts only if the other side will
 * get the same: a test runner or a loader may have rewritten ours.
 */
export function outlineOf(step: ChunkStep, path: string | undefined): StepOutline {
  const isAsWritten = (file: string): boolean => {
    const text = /\.[cm]?js$/.test(file) && readFileSync(file, "utf8");
    return text !== false && sourcesOf(step).every((source) => text.includes(source));
  };
  const isComparable = path !== undefined && (hasImported(path) || isAsWritten(path));
  return { shape: shapeOf(step), code: isComparable ? codeOf(step) : undefined };
}

export function checkOutline(step: ChunkStep, { shape, code }: StepOutline): void {
  const refuse = (how: string): Error =>
    new JobDefinitionError(
      `Step "${step.name}" was built again to process its items elsewhere, and ${how}. ` +
        "A job's steps must depend on its parameters alone, and its files must not change while it runs.",
    );
  if (shape !== shapeOf(step)) throw refuse(`there it is ${shapeOf(step)} and not ${shape}`);
  if (code !== undefined && code !== codeOf(step)) throw refuse("there its processors have other code");
}

function shapeOf({ options: { chunkSize, skip, retry, rateLimit }, processors }: ChunkStep): string {
  const options = JSON.stringify({ chunkSize, skip: skip?.limit, retry: retry?.attempts, rateLimit });
  return `step(${options})${processors.map(({ method }) => `.${method}()`).join("")}`;
}

function sourcesOf({ processors }: ChunkStep): string[] {
  return processors.flatMap(({ source }) => source ?? []);
}

function codeOf(step: ChunkStep): string {
  return createHash("sha256").update(sourcesOf(step).join("\0")).digest("hex");
}
