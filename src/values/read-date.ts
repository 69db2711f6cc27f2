/** A day, which is taken in UTC, or a time with its zone: the same text must mean the same instant on any host. */
export function readDate(text: string): Date | undefined {
  const day = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d{1,3})?)?(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  // Date takes February 30 for a day in March.
  const isReal = day !== undefined && !Number.isNaN(Date.parse(text)) && new Date(day).toISOString().startsWith(day);
  return isReal ? new Date(text) : undefined;
}
