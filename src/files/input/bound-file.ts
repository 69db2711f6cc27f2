import { inputsOf } from "../../domain/inputs.ts";
import type { StepScope } from "../../domain/scope.ts";
import { closeAfter, closeOnError } from "../../runtime/awaitable.ts";
import { Digest, digestOf } from "../../stores/digest.ts";
import { isRemote, placeOf } from "../../stores/paths.ts";
import { InputFile, type OpenOptions } from "./input-file.ts";

/** For each step, the URLs that it has opened, by their spelling without credentials. */
const urls = new WeakMap<StepScope["step"], Map<string, string>>();

/** The path under which the step has opened the `source` of an origin. */
export function pathOfSource(source: string, { step }: StepScope): string {
  return urls.get(step)?.get(source) ?? source;
}

/**
 * Opens a file that a step is to read from its start, unless another step of the instance had other content there.
 * Nothing from it commits once it has changed.
 */
export async function openBound(path: string, scope: StepScope, options: OpenOptions = {}): Promise<InputFile> {
  const isVerified = isRemote(path) && (await inputsOf(scope)?.isBound(placeOf(path)));
  return closeOnError(await InputFile.open(path, scope, { ...options, isVerified }), async (file) => {
    if (file.path !== path) urls.set(scope.step, (urls.get(scope.step) ?? new Map()).set(file.path, path));
    await inputsOf(scope)?.open(file);
    // Its header holds a name and a time, so the same content seldom gives the same bytes.
    if (file.isGzip) await inputsOf(scope)?.unpack(file.place, () => inflatedDigest(path, scope));
    file.watchIn(scope);
    return file;
  });
}

async function inflatedDigest(path: string, scope: StepScope): Promise<string> {
  return closeAfter(await InputFile.open(path, scope), (file) =>
    digestOf(file.consumeBlocks(scope.signal), new Digest()),
  );
}

/** Consumes the rest of the file, and records what it held. */
export async function finishBound(file: InputFile, scope: StepScope, hasRecords?: boolean): Promise<void> {
  await file.consumeTo(Infinity, scope.signal);
  const content = await file.content();
  await inputsOf(scope)?.finish(file.place, content, hasRecords);
}
