package main

func Example() {
	main()
	// Output:
	// tea is done: processed through 3, held back by milk at 17
	// rice is done: processed through 3, held back by milk at 17
	// milk is done: processed through 95
	// revision 60 is covered
}
