"""The usual names of columns, best first. Names that share a string are equally likely."""

import re

SESSION = (
    "user_pseudo_id anonymous_id distinct_id full_visitor_id domain_userid cookie_id",
    "device_id",
    "session_id session user_session",
)
ANONYMOUS = (
    "anonymous_id",
    "user_pseudo_id domain_userid full_visitor_id cookie_id distinct_id visitor_id",
    *SESSION[1:],
)
USER = (
    "user_id customer_id visitor_id reviewer_id client_id member_id shopper_id buyer_id",
    "user customer visitor uid username",
    "person_id profile_id reader_id listener_id viewer_id player_id subscriber_id student_id "
    "cust_id customer_no customer_number customer_key household_id",
    "account_id",
    "customer_email user_email email",
    *SESSION,
)
ITEM = (
    "item_id product_id sku sku_id parent_asin asin movie_id article_id book_id track_id song_id "
    "video_id content_id isbn stock_code product_code item_code product_sku variant_sku",
    "item product iid",
    "lineitem_sku item_sku item_no product_no product_key prod_id variant_id listing_id "
    "business_id game_id anime_id news_id post_id course_id recipe_id",
)
CLOCK = ("time order_time purchase_time transaction_time",)
TIME = (
    "timestamp ts datetime event_time event_timestamp event_ts timestamp_ms unix_time "
    "unix_review_time derived_tstamp",
    "true_tstamp collector_tstamp tstamp",
    "date event_date order_date purchase_date invoice_date transaction_date created_at "
    "occurred_at ordered_at purchased_at",
    *CLOCK,
    "time_ms epoch event_datetime",
)
TIME_OF_DAY = (*CLOCK, "event_time time_of_day clock hourmin hhmm hhmmss hour")
TIME_LIKE = re.compile(
    r"(?i:(?<![a-z])(date|t?stamp(?![a-z])|time(?!s(?!tamp)|.?zone)|epoch)|[_ ](at|on|ts|dat|dt)$"
    r"|^(when|day|dt|ds|created)$)|Date|Time$|At$"
)
ID_LIKE = re.compile(r"(?i:id|no|number|key|code|uuid|hash|mail|login)$")
EVENT = (
    *("event_type", "event_name", "event", "interaction_type", "action_type", "action"),
    *("behavior_type", "behavior", "interaction", "type"),
)
QUANTITY = ("quantity", "qty", "lineitem_quantity", "item_quantity", "order_quantity", "units")
VALUE = ("value", "line_total line_value line_amount line_price item_revenue", "revenue amount")
PRICE = ("price unit_price", "lineitem_price item_price product_price")
ORDER = ("order_id", "order_no order_number transaction_id invoice_no invoice_id invoice basket_id")
QUERY = ("query", "search_query search_term")
RATING = ("rating", "stars star_rating overall score")

CATALOG_ID = (ITEM[0] + " id", *ITEM[1:], "handle")
PRODUCT = ("handle url_handle",)  # what the variants of one product share
STORE_VIEW = ("store_view_code",)
TITLE = (
    *("title", "product_title item_title", "product_name item_name", "lineitem_name", "name"),
    *("movie_title", "book_title", "prod_name", "headline"),
)
MAIN_CATEGORY = ("main_category", "main_cat", "department")
CATEGORIES = ("categories", "category", "product_category", "genres", "genre", "tags")
DESCRIPTION = ("description", "product_description item_description", "desc", "body_html")
