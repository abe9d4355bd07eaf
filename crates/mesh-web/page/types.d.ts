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
}

interface Mark {
  path: string;
  key: string;
  is_folder: boolean;
  holder: string;
  kind: "exclusive" | "advisory" | "changed";
  state: string;
  about: string;
  rivals: string[];
  is_contested: boolean;
  verdict: "conflict" | "unknown" | "same_file" | null;
  verdicts: string[];
}

interface Present {
  board: Board;
  marks: Mark[];
  depends: string;
}

interface Stretch {
  state: string;
  start_ms: number;
  end_ms: number;
  reason: string;
}

interface Lane {
  session: string;
  node: string;
  spans?: Stretch[];
}

interface Pause {
  session: string;
  node: string;
  state: string;
  began: string;
  seconds: number;
  reason: string;
  ended_by: string | null;
}

interface MeshEvent {
  time: string;
  kind: string;
  text: string;
  session: string | null;
  node: string | null;
}

interface Past {
  timeline: { gaps: string[]; sessions: Lane[]; stalls: Pause[] };
  events: MeshEvent[];
  now_ms: number;
}

interface Repository {
  id: string;
  name: string;
}

/** What the reader has chosen. */
interface View {
  /** The words of the search, folded. */
  words: string[];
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
