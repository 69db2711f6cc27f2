import { address } from "../browser/route.ts";

export const FAILED_STATES = "FAILED,UNKNOWN,CRASHED,SILENT";

export const STATUS_FILTERS = [
  { value: "", label: "All" },
  { value: "STARTING,STARTED,STOPPING", label: "Running" },
  { value: FAILED_STATES, label: "Failed" },
  { value: "STOPPED", label: "Stopped" },
  { value: "COMPLETED", label: "Completed" },
  { value: "ABANDONED", label: "Abandoned" },
];

export const FILTER_NAMES = ["job", "status", "from", "to", "parameter", "instance"];

/** The API's path for the search in the address. Its days are the browser's, and the last one is included. */
export function searchPath(query: URLSearchParams): string {
  return address(["executions"], {
    job: query.get("job"),
    state: query.get("status"),
    from: startOfDay(query.get("from"), 0),
    to: startOfDay(query.get("to"), 1),
    parameter: query.getAll("parameter"),
    instance: query.get("instance"),
    cursor: query.get("cursor"),
  });
}

function startOfDay(day: string | null, daysLater: number): string | null {
  const time = new Date(`${day}T00:00`);
  // What is no day goes to the server as it is, to be refused in its words.
  if (Number.isNaN(time.getTime())) return day;
  time.setDate(time.getDate() + daysLater);
  return time.toISOString();
}
