import { describeSite, type ErrorRecord, type Failure } from "../../domain/failure.ts";
import { excerpt } from "./format.ts";

const MAX_FRAMES = 3;

/** The directory of the built package, whose frames tell a job's author nothing. */
const OWN_CODE = new URL("..", import.meta.url).pathname;

/** A failure in full: where it arose, the record at fault, and each cause with its place in the job's own code. */
export function failureLines(failure: Failure): string[] {
  const { step, phase, origin, item } = failure;
  const heading = step === undefined ? "The job failed:" : `Step "${step}" failed${phase ? ` in ${phase}` : ""}:`;
  const facts = Object.entries({ Input: describeSite(failure), Record: origin?.raw, Item: item }).flatMap(
    ([label, text]) => (text ? [`${`${label}:`.padEnd(8)}${excerpt(text)}`] : []),
  );
  const [first, ...causes] = [failure, ...failure.causes].map(errorLines);
  return [heading, ...indent([...(first ?? []), ...causes.flat(), ...facts])];
}

/** An error that kept a command from its work. A cause is shown only where the message has not said it already. */
export function refusalLines({ message, causes }: Failure): string[] {
  const details = causes.flatMap((cause) =>
    message.includes(cause.message) ? indent(ownFrames(cause)) : indent(errorLines(cause, 1)),
  );
  const [first, ...rest] = message.split("\n");
  return [`batchwright: ${first}`, ...indent(rest), ...details];
}

function errorLines(error: ErrorRecord, depth: number): string[] {
  const [first, ...rest] = error.message.split("\n");
  return [`${depth > 0 ? "Caused by " : ""}${error.name}: ${first}`, ...indent([...rest, ...ownFrames(error)])];
}

function ownFrames({ stack = "" }: ErrorRecord): string[] {
  const frames = stack.split("\n").filter((line) => /^\s+at .*:\d+:\d+\)?$/.test(line));
  return frames
    .filter((frame) => !/node:|[/\\]node_modules[/\\]/.test(frame) && !frame.includes(OWN_CODE))
    .slice(0, MAX_FRAMES)
    .map((frame) => frame.trim());
}

function indent(lines: readonly string[]): string[] {
  return lines.map((line) => `  ${line}`);
}
