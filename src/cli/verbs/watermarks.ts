import { JobExplorer } from "../../repository/history/job-explorer.ts";
import { formatTime, table } from "../display/format.ts";
import { print, printJson } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

export function watermarks(options: CommonOptions & { readonly job?: string }): Promise<unknown> {
  return withRepository(options, async (repository) => {
    const found = await new JobExplorer(repository).watermarks(options);
    if (options.json) return printJson(found);
    const rows = found.map((mark) => ({
      Job: mark.job,
      Name: mark.name,
      Column: `${mark.table}.${mark.column}`,
      "Read up to": mark.value ?? "",
      Execution: { figure: String(mark.executionId ?? "") },
      Chosen: formatTime(mark.time),
      "Held back by": mark.heldBy ?? "",
    }));
    return print(rows.length > 0 ? table(rows) : [`No watermark has been set in ${repository.location}.`]);
  });
}
