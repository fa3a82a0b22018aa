"""Fields split over ranks, and the plans that exchange and update them."""
