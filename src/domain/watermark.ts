/** How far a job has read a table, by the last of its instances that completed. */
export interface WatermarkState {
  readonly job: string;
  /** The name that it was given, or else that of its step. */
  readonly name: string;
  readonly table: string;
  readonly column: string;
  /** The highest value that has been read, or null if there has been no row. */
  readonly value: string | null;
  /** The execution that moved it there. Null once that has been purged. */
  readonly executionId: number | null;
  /** When that instance chose its rows. */
  readonly time: Date;
  /** The open transactions for whose sake it left newer rows to the next instance, if it did. */
  readonly heldBy: string | null;
}
