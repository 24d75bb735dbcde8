// API request and response types, used only by tsc.

export interface Problem {
  code: string;
  detail: string;
  may_return?: boolean;
}

export interface Page<T> {
  data: T[];
  next: string | null;
}

export interface Item {
  id: string;
  name: string;
  price: number;
  limit_per_buyer?: number | null;
  description?: string | null;
  image_url?: string | null;
}

export interface SaleDefinition {
  name: string;
  currency: string;
  starts_at: string;
  ends_at: string;
  payment_window_s: number;
  limit_per_buyer: number;
  access?: string;
  room?: { admit_per_s: number; pass_ttl_s: number; claim_s: number } | null;
  require_address?: boolean;
  rehearsal?: boolean;
  login_url?: string | null;
  checkout_url?: string | null;
}

export type SaleState = "scheduled" | "open" | "paused" | "ended";

export interface PublicSale extends SaleDefinition {
  id: string;
  state: SaleState;
  items: (Item & { availability: "available" | "held" | "sold_out" })[];
}

export interface SaleBody extends SaleDefinition {
  show_stock?: boolean;
  items: (Item & { stock: number })[];
}

export interface AdminSale extends SaleBody {
  id: string;
  version: number;
  state: SaleState;
  paused: boolean;
  settled: boolean;
}

export interface Cart {
  items: { item: string; quantity?: number }[];
  expected_amount?: number | null;
  address?: object;
  metadata?: object;
}

export interface Order {
  id: string;
  sale: string;
  buyer: string;
  status: "queued" | "unpaid" | "paid" | "cancelled" | "expired" | "refunded" | "failed";
  amount: number;
  currency: string;
  items: { item: string; name: string; quantity: number; price: number }[];
  name?: string | null;
  email?: string | null;
  address?: object | null;
  metadata?: object | null;
  created_at: string;
  expires_at?: string | null;
}

export interface PaymentSummary {
  amount: number;
  currency: string;
  outcome: "applied" | "refund_due" | "refunded";
  reason?: "late" | "already_paid" | "wrong_amount" | "wrong_currency" | null;
}

export interface BuyerOrder extends Order {
  payments: PaymentSummary[];
}

export interface Payment extends PaymentSummary {
  reference: string;
  order: string;
  discount?: number | null;
}

export interface AdminOrder extends Order {
  history: { type: string; timestamp: string }[];
  payments: Payment[];
}

export interface QueuePosition {
  ticket: string | null;
  item: string;
  state: "waiting" | "admitted" | "lapsed" | "closed";
  ahead?: number | null;
  pass?: string | null;
  pass_expires_at?: string | null;
}

export interface StockCounts {
  total: number;
  available: number;
  queued: number;
  unpaid: number;
  paid: number;
}

export interface Stock {
  items: (StockCounts & { id: string })[];
  backlog?: { orders: number; age_ms: number } | null;
  node?: string | null;
}

export interface Audit {
  ok: boolean;
  checks: { name: string; ok: boolean; detail: string }[];
}

export interface Receiver {
  receiver: string;
  pending: number;
  retrying: number;
  abandoned: number;
  lag_ms: number;
  last_error: string | null;
  disabled: boolean;
  retry_at: string | null;
}

export interface Room {
  admit_per_s: number;
  lines: { item: string; waiting: number; called: number; passes: number; used: number; lapsed: number }[];
}

export interface BlocklistEntry {
  value: string;
  reason: string | null;
  created_at: string;
}
