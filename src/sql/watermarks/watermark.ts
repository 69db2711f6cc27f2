import { milliseconds, type Duration } from "../../values/duration.ts";
import { checkKeys, checkName, checkText } from "../../values/option-checks.ts";

export interface WatermarkOptions {
  /** Gives a job several marks on one column, such as one for each tenant. The default is the step's name. */
  readonly name?: string | undefined;
  /** How long to wait for transactions that are open as the step starts. Default `"10s"`. It decides only which run gets a row. */
  readonly wait?: Duration | undefined;
}

/** What `tableReader` takes as `since`. */
export interface Watermark {
  readonly type: "watermark";
  readonly column: string;
  readonly name: string | undefined;
  /** In milliseconds. */
  readonly wait: number;
}

/** Only the rows that are new since the job's last completed instance, by a time or a serial number that the database sets. */
export function watermark(column: string, options: WatermarkOptions = {}): Watermark {
  checkText(column, "A watermark's column");
  checkKeys(options, ["name", "wait"], "watermark");
  const { name, wait = "10s" } = options;
  if (name !== undefined) checkName(name, "A watermark");
  return { type: "watermark", column, name, wait: milliseconds(wait, "watermark: wait") };
}
