! OpenMP threads that work under large automatic arrays. The argument is the number of sweeps.
module solver
  implicit none
contains
  function relax(n) result(total)
    integer, intent(in) :: n
    real(8) :: total, old(n, n), new(n, n)
    integer :: step
    call random_number(old)
    new = old
    do step = 1, 200
      new(2:n-1, 2:n-1) = (old(1:n-2, 2:n-1) + old(3:n, 2:n-1) + old(2:n-1, 1:n-2) + old(2:n-1, 3:n)) / 4
      old = new
    end do
    total = sum(old)
  end function
end module

program arrays
  use solver
  implicit none
  character(16) :: argument
  integer :: sweep, sweeps
  real(8) :: total = 0
  call get_command_argument(1, argument)
  read (argument, *) sweeps
  !$omp parallel do reduction(+:total) num_threads(2)
  do sweep = 1, sweeps
    total = total + relax(250)
  end do
  if (total < 0) print *, total
end program
