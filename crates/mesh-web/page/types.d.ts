// What the server sends, as far as the page reads it. proto/meshctl/v1 explains the fields.

interface Member {
  name: string;
  state: "up" | "syncing" | "unreachable";
  role: "leader" | "voter" | "follower";
  anchor: boolean;
  ephemeral: boolean;
  this: boolean;
  asleep: boolean;
  silent_seconds: number | null;
  addresses: string[];
}

interface Claim {
  id: string;
  mode: "exclusive" | "advisory";
  state: string;
  paths: string[];
  seats: string[];
  global: boolean;
  intent: string;
  session: string;
  node: string;
  fence: number;
  age_seconds: number;
  note: string;
}

interface Reservation {
  series: string;
  number: string;
  session: string;
  node: string;
  state: string;
  why: string;
  age_seconds: number;
}

interface Session {
  name: string;
  node: string;
  state: string;
  state_seconds: number;
  reason: string;
  client: string;
  branch: string;
  director: string | null;
  finished: boolean;
  silent: boolean;
  limited: boolean;
}

interface Task {
  id: number;
  title: string;
  state: string;
  status: string;
  reason: string;
  place: string | null;
  session: string | null;
  node: string | null;
  priority: string;
  paths: string[];
  remark: string;
  blocked: string | null;
  question: string | null;
  /** This and the following are filled only in a task that was asked for by its number. */
  body: string;
  last_words: string;
  notes: { by: string; time: string; text: string }[];
  branch: string;
  commit: string | null;
  attempts: number;
  cost_usd: number | null;
}

interface TaskDetails {
  task: Task;
  /** The command with which a person lets it go on. */
  next: string | null;
  log: { node: string; text: string; truncated: boolean; gaps: string[] } | null;
  /** Why there is no log. */
  no_log: string | null;
}

interface Supervisor {
  node: string;
  state: string;
  workers: number;
  slots: number;
  paused_until: string | null;
  reason: string;
}

interface ReportedTask {
  id: number;
  title: string;
  status: string;
  reason: string;
  question: string | null;
  commit: string | null;
  behind: number | null;
  next: string | null;
}

interface TaskOutcomes {
  landed: ReportedTask[];
  closed: ReportedTask[];
  failed: ReportedTask[];
  waiting: ReportedTask[];
  blocked: ReportedTask[];
  under_way: number;
  cost_usd: number | null;
  tasks_without_cost: number;
}

interface NightReport {
  gaps: string[];
  tasks: TaskOutcomes | null;
  time_lost: { limited_seconds: number; stalled_seconds: number } | null;
}

interface Duty {
  name: string;
  node: string;
  watches: string;
  state: string;
  seconds_left: number | null;
}

interface QueueEntry {
  branch: string;
  session: string;
  node: string;
  state: string;
  seconds: number;
  failing: boolean;
  note: string;
}

interface Board {
  complete: boolean;
  gaps: string[];
  warnings: string[];
  nodes: Member[];
  claims: Claim[];
  numbers: Reservation[];
  sessions: Session[];
  tasks: Task[];
  duties: Duty[];
  queue: QueueEntry[];
  supervisors: Supervisor[];
}

interface Mark {
  path: string;
  key: string;
  is_folder: boolean;
  holder: string;
  node: string;
  kind: "exclusive" | "advisory" | "changed";
  state: string;
  about: string;
  rivals: string[];
  is_contested: boolean;
  verdict: "conflict" | "unknown" | "same_file" | null;
  verdicts: string[];
}

interface ConflictSide {
  holder: string;
  node: string;
  branch: string;
  checkout: string;
  lines: string;
}

interface FileConflict {
  path: string;
  verdict: "conflict" | "unknown" | "same_file";
  reason: string;
  sides: ConflictSide[];
}

/** Claims, by their ids. */
interface Queue {
  holder: string | null;
  waiters: string[];
}

interface Present {
  board: Board;
  marks: Mark[];
  conflicts: { files: FileConflict[]; gaps: string[] };
  queues: Queue[];
  depends: string;
}

interface Stretch {
  state: string;
  start_ms: number;
  end_ms: number;
  reason: string;
  is_stall: boolean;
  finished: boolean;
  ended_by: string | null;
}

interface Lane {
  session: string;
  node: string;
  spans?: Stretch[];
}

interface MeshEvent {
  time: string;
  kind: string;
  text: string;
  session: string | null;
  node: string | null;
}

interface Past {
  timeline: { gaps: string[]; sessions: Lane[] };
  events: MeshEvent[];
  now_ms: number;
}

interface Repository {
  id: string;
  name: string;
}

/** Whose a row is. It may belong to a machine and to no session. */
interface Owner {
  holder: string | null;
  node: string | null;
}

/** What the reader has chosen. */
interface View {
  /** The words of the search, folded. */
  words: string[];
  /** The name that was clicked. Only rows with exactly that owner are shown. */
  only: { kind: keyof Owner; name: string } | null;
  onlyOverlaps: boolean;
  allFiles: boolean;
  hours: number;
  /** The folders that were opened or closed by hand. */
  opened: Map<string, boolean>;
  /** The row of the tree that Tab reaches. */
  cursor: string;
  /** How many rows each list may show, where more were asked for. */
  limits: Map<string, number>;
}

type Child = Node | string | false | null | undefined | Child[];

interface Files {
  /** Folders end in a slash. */
  paths: string[];
  left_out: number;
}
