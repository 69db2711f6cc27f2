import type { IconName } from "../ui/icon.tsx";

export interface Section {
  /** The first part of its path. */
  readonly path: string;
  readonly label: string;
  readonly icon: IconName;
  /** The key that leads to it after `g`. */
  readonly key: string;
}

export const SECTIONS: readonly Section[] = [
  { path: "", label: "Overview", icon: "overview", key: "o" },
  { path: "executions", label: "Executions", icon: "list", key: "e" },
  { path: "jobs", label: "Jobs", icon: "layers", key: "j" },
  { path: "schedules", label: "Schedules", icon: "calendar", key: "s" },
  { path: "inboxes", label: "Inboxes", icon: "download", key: "i" },
  { path: "workers", label: "Workers", icon: "server", key: "w" },
  { path: "locks", label: "Locks", icon: "lock", key: "l" },
  { path: "alerts", label: "Alerts", icon: "alert", key: "a" },
];
