/** A file that has come to a job's inbox, or with which a person has launched that job. */
export interface Arrival {
  /** Rises in the order of arrival. */
  readonly id: number;
  readonly job: string;
  /** Its full path or URL. */
  readonly file: string;
  readonly size: number;
  /** When it was first seen as it is, by the repository's clock. */
  readonly seen: Date;
  readonly state: (typeof ARRIVAL_STATES)[number];
  /** Why it waits or was not loaded, and the way on. */
  readonly reason: string | null;
  /** The last execution of the instance that has its content. Null if there is none, or it has been purged. */
  readonly executionId: number | null;
}

/** `FAILED` includes a run whose process has died. A `DUPLICATE` has the content of an earlier file, and is not loaded. */
export const ARRIVAL_STATES = ["WAITING", "RUNNING", "LOADED", "FAILED", "STOPPED", "DUPLICATE", "ABANDONED"] as const;

/** A job's inbox, as it was last polled. */
export interface InboxState {
  readonly job: string;
  readonly files: string;
  readonly polled: Date;
  /** Why it could not be listed then. */
  readonly error: string | null;
}
