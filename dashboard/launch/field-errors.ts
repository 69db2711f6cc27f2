/**
 * Divides the server's refusal of some parameters among the fields that it names. It is worded either as
 * `Invalid parameters for job "j": size: Too big; ids.1: Not a number` or as `Parameter "at" holds…`.
 * `isWhole` is false if some of it belongs to no field, so that it must be shown as it is too.
 */
export function fieldErrors(
  message: string,
  names: readonly string[],
): { byField: Map<string, string>; isWhole: boolean } {
  const byField = new Map<string, string>();
  const named = names.find((name) => message.startsWith(`Parameter "${name}" `));
  if (named !== undefined) return { byField: byField.set(named, message), isWhole: true };

  let isWhole = true;
  for (const issue of message.replace(/^Invalid parameters for job ".*?": /s, "").split("; ")) {
    const name =
      names.find((each) => issue.startsWith(`${each}: `)) ?? names.find((each) => issue.startsWith(`${each}.`));
    if (name === undefined) isWhole = false;
    else byField.set(name, [byField.get(name), describe(issue.slice(name.length))].filter(Boolean).join("; "));
  }
  return { byField, isWhole };
}

/** A path into a list counts from 0, and people from 1. */
function describe(rest: string): string {
  return rest.replace(/^\.(\d+): /, (_, index: string) => `Item ${Number(index) + 1}: `).replace(/^(: |\.)/, "");
}
