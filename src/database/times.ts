const ZONED =
  /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)? ?(?:Z|UTC|GMT|([+-])(\d\d?)(?::?([0-5]\d))?(?::([0-5]\d))?)$/i;

/** ISO text with a zone as the same instant in UTC, without one. Any other text is given back as it is. */
export function toUtc(text: string): string {
  const [, day, time, fraction = "", sign, hours = 0, minutes = 0, seconds = 0] = ZONED.exec(text) ?? [];
  if (day === undefined || Number(hours) > 23) return text;
  const offset = (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds)) * (sign === "-" ? -1000 : 1000);
  if (offset === 0) return `${day} ${time}${fraction}`;
  const written = new Date(`${day}T${time}Z`);
  // A Date would take 30 February for a day in March.
  if (written.getUTCDate() !== Number(day.slice(8))) return text;
  const instant = new Date(written.getTime() - offset).toISOString();
  return instant.length > 24 ? text : instant.slice(0, 19).replace("T", " ") + fraction;
}
